"""The files that a model's folder is made of. No others in it are replaced or uploaded."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from ..inference.checkpoint import BASELINES_FILE, BUNDLED, RECORD_FILE
from ..inference.loading import folder_of
from ..io import Output, folder_output

HANDLER_FILE = "handler.py"
CODE_FILES = (*sorted(path.name for path in BUNDLED.glob("*_eccdnamamba.py")), HANDLER_FILE)
# Earlier versions wrote this, and an Inference Endpoint cannot start while it is there.
RETIRED_FILES = ("requirements.txt",)
RESULT_FILES = ("metrics.json", "report.html", BASELINES_FILE)
# These name samples or circles, so they are never uploaded.
PRIVATE_FILES = ("samples.tsv", "predictions.tsv", "splits.tsv", RECORD_FILE)
MODEL_FILES = (
    *("model.safetensors", "config.json", "tokenizer.json", "tokenizer_config.json", "README.md"),
    *CODE_FILES,
    *RESULT_FILES,
)


def model_files(folder: Path) -> list[Path]:
    return [folder / name for name in MODEL_FILES if (folder / name).is_file()]


def files_in_use(*models: Any) -> list[Path]:
    """The files of these models and of the bundled one, which not even --force replaces."""
    folders = filter(None, map(folder_of, (BUNDLED, *models)))
    return [path for folder in folders for name in MODEL_FILES + PRIVATE_FILES if (path := folder / name).is_file()]


def model_output(options: Any, models: Sequence[Any], writes: bool = True) -> AbstractContextManager[Output]:
    """A model takes long to make, so even one that this package wrote is replaced only with --force."""
    return folder_output(options, MODEL_FILES + PRIVATE_FILES + RETIRED_FILES, None, files_in_use(*models), writes)
