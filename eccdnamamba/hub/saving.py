"""A model's folder, complete and ready for the Hub."""

import json
import shutil
from pathlib import Path
from typing import Any

from transformers import PreTrainedModel, TokenizersBackend

from ..configuration_eccdnamamba import BiMambaConfig
from ..errors import InputError
from ..io import atomic_directory
from ..io.options import StrPath
from ..loading import BUNDLED, quiet
from .card import write_card

ENDPOINT_FILES = ("handler.py", "requirements.txt")
# All that a model's folder is made of. Nothing else in it is replaced, or uploaded.
MODEL_FILES = (
    *("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors", "*_eccdnamamba.py"),
    *("README.md", "metrics.json", "report.html", "baselines.json", *ENDPOINT_FILES),
)


def model_files(folder: Path) -> list[Path]:
    return sorted(path for pattern in MODEL_FILES for path in folder.glob(pattern))


def require_free(output: StrPath, source: StrPath | None) -> None:
    """Refuse an output where saving would replace anything but an earlier result."""
    folder = Path(output)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{output}: the output must be a folder, and this is a file")
    if folder.resolve() in {Path(source or BUNDLED).resolve(), (BUNDLED / "config.json").resolve().parent}:
        raise InputError(f"{output}: writing here would replace the bundled or starting model; choose another output")
    names = [path.name for path in model_files(folder)]
    if names and not ("metrics.json" in names and {"modeling_eccdnamamba.py", "baselines.json"} & set(names)):
        raise InputError(f"{output}: writing here would replace {names[0]}; choose another output")


def save_model(
    output: StrPath, model: PreTrainedModel, tokenizer: TokenizersBackend, run: dict[str, Any], *others: Path
) -> None:
    """`others` are files to keep with the model. What an earlier result had, and this one has not, is removed."""
    with atomic_directory(output) as staging, quiet():
        model.save_pretrained(staging)
        tokenizer.save_pretrained(staging)
        (staging / "metrics.json").write_text(json.dumps(run, indent=2) + "\n")
        (staging / "README.md").write_text(write_card(model.eval(), tokenizer, run), encoding="utf-8")
        if "verdict" in run:
            from ..analysis.score_report import write_score_report  # matplotlib is slow to import

            write_score_report(staging / "report.html", run)
        ours = model.config.model_type == BiMambaConfig.model_type
        for path in (*others, *(BUNDLED / name for name in ENDPOINT_FILES if ours)):
            shutil.copyfile(path, staging / path.name)
        for path in staging.glob("*.safetensors"):
            shutil.copymode(staging / "config.json", path)  # it is written for its owner alone
        stale = [path for path in model_files(Path(output)) if not (staging / path.name).exists()]
    for path in stale:
        path.unlink()
