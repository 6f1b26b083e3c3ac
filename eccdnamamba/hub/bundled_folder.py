"""The bundled models as ordinary models' folders. Their cards are drawn anew, so are always in this version's form."""

import json
from pathlib import Path
from typing import Any

from ..inference.bundled_classifier import metrics
from ..inference.loading import load
from ..options.shared import AUTHENTIC
from .saving import save_model


def save_bundled_model(folder: Path, **notes: Any) -> None:
    """`notes` join the record that the card is written from. The README is no card for it, as it links to the docs."""
    model, record = load(device="cpu"), json.loads(Path(__file__).with_name("bundled_model.json").read_bytes())
    save_model(folder, model.network, model.tokenizer, record | notes)


def save_bundled_classifier(folder: Path, **notes: Any) -> None:
    model = load(AUTHENTIC, device="cpu")
    save_model(folder, model.network, model.tokenizer, metrics() | notes)
    for name, content in model.files.items():
        (folder / name).write_bytes(content)
