"""The bundled classifier as an ordinary classifier's folder."""

from pathlib import Path

from ..inference.bundled_classifier import metrics
from ..inference.loading import load
from ..options.shared import AUTHENTIC
from .saving import save_model


def save_bundled_classifier(folder: Path) -> None:
    """The card and the report are drawn anew, so they are always in this version's form."""
    model = load(AUTHENTIC, device="cpu")
    save_model(folder, model.network, model.tokenizer, metrics())
    for name, content in model.files.items():
        (folder / name).write_bytes(content)
