"""The bundled classifier. The package holds only its head, which is joined to the bundled encoder when it is used."""

import json
import re
import shutil
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save_file

from ..configuration_eccdnamamba import CHECKSUM_KEY
from ..errors import InputError
from ..options.shared import AUTHENTIC
from .checkpoint import BUNDLED, reading, stated_config

FOLDER = BUNDLED / "classifiers" / AUTHENTIC
HEAD_FILE, ENCODER_FILE, METRICS_FILE = "head.safetensors", "encoder.json", "metrics.json"
_SIGNS_OF_A_MODEL = ("config.json", "model.safetensors", "checkpoints")


def is_bundled_classifier(model: Any) -> bool:
    """A user's own model in a folder named `authentic`, finished or not, is meant by that text, but not by default."""
    is_name = isinstance(model, str) and model == AUTHENTIC
    return model is AUTHENTIC or (is_name and not any(Path(model, name).exists() for name in _SIGNS_OF_A_MODEL))


def metrics() -> dict[str, Any]:
    """The record of its training, with its scores on other studies."""
    with reading(AUTHENTIC):
        return json.loads((FOLDER / METRICS_FILE).read_bytes())


def description() -> str:
    """What it tells apart and how well, in plain sentences."""
    return metrics()["origin"]


def bundled_encoder() -> dict[str, str | None]:
    """What `ENCODER_FILE` records of the encoder that a head was trained on."""
    return {CHECKSUM_KEY: stated_config(str(BUNDLED)).get(CHECKSUM_KEY)}


def assemble(folder: Path) -> None:
    """Write what loading needs. The config's checksum covers the encoder and the head together."""
    with reading(AUTHENTIC):
        if json.loads((FOLDER / ENCODER_FILE).read_bytes()) != bundled_encoder():
            raise InputError(
                f"{AUTHENTIC}: its head was trained on another encoder than the bundled one; "
                "install the package again, or if you replaced the encoder, run recipes/authentic.py"
            )
        tensors = load_file(BUNDLED / "model.safetensors")
        encoder = {name: tensor for name, tensor in tensors.items() if re.match(r"backbone\.(?!pooler)", name)}
        save_file(encoder | load_file(FOLDER / HEAD_FILE), folder / "model.safetensors", {"format": "pt"})
        for path in (FOLDER / "config.json", *BUNDLED.glob("tokenizer*.json")):
            shutil.copyfile(path, folder / path.name)
