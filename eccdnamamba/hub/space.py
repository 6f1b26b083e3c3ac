"""The demo app as a folder for a Hugging Face Space. It holds the package itself, and any local models."""

import logging
import shutil
from importlib.metadata import requires, version
from pathlib import Path

from huggingface_hub import HfApi

from ..inference import bundled_classifier
from ..inference.checkpoint import BUNDLED
from ..inference.loading import name_of
from ..inference.model import LoadedModel
from ..options.shared import AUTHENTIC
from .saving import save_weights

log = logging.getLogger(__name__)

_README = """---
title: eccDNAMamba
sdk: gradio
sdk_version: {gradio}
python_version: "3.14"
app_file: app.py
license: apache-2.0
---

Classify, explain and embed circular DNA. For research use only.
"""
_APP = """import os
import sys

from eccdnamamba import InputError, demo

try:
    # A Space sets the address to listen on.
    demo(model={model!r}, classifier={classifier!r}, host=os.environ.get("GRADIO_SERVER_NAME", "127.0.0.1"))
except InputError as error:
    sys.exit(str(error))
"""


def write_space(folder: Path, model: LoadedModel, classifier: LoadedModel | None) -> None:
    shutil.copytree(BUNDLED, folder / "eccdnamamba", ignore=shutil.ignore_patterns("__pycache__", ".*"))
    roles = {"model": model, "classifier": classifier}
    sources = {role: _source(folder / role, loaded) for role, loaded in roles.items()}
    hub_ids = {loaded.hub_id for loaded in roles.values() if loaded and loaded.hub_id}
    notices = [*filter(None, map(_token_notice, sorted(hub_ids)))]
    for notice in notices:
        log.warning(notice)
    needed = [line for line in requires("eccdnamamba") or [] if "extra ==" not in line]
    (folder / "requirements.txt").write_text("\n".join(needed) + "\n")
    readme = _README.format(gradio=version("gradio"))
    (folder / "README.md").write_text(readme + "".join(f"\n{notice}.\n" for notice in notices))
    (folder / "app.py").write_text(_APP.format(**sources))


def _source(folder: Path, loaded: LoadedModel | None) -> str | None:
    """What the app loads this model by. One that is neither in the package nor on the Hub is saved in `folder`."""
    if loaded is None or (loaded.name == name_of(None) and not loaded.folder):
        return None
    if loaded.folder == bundled_classifier.FOLDER:
        return str(AUTHENTIC)
    if loaded.hub_id:
        return loaded.hub_id
    save_weights(folder, loaded.transformers_model, loaded.tokenizer)
    # A model from memory has a folder too, but may have been trained further since its scores were measured.
    if loaded.folder and Path(loaded.name).resolve() == loaded.folder and (loaded.folder / "metrics.json").is_file():
        shutil.copyfile(loaded.folder / "metrics.json", folder / "metrics.json")
    return folder.name


def _token_notice(hub_id: str) -> str | None:
    """What the Space's owner must do, unless anybody can read this model."""
    try:
        repo = HfApi().model_info(hub_id)
    except Exception:  # it was loaded from the cache, and the client's errors have no common base
        cause = f"If `{hub_id}` is private,"
    else:
        if not (repo.private or repo.gated):
            return None
        cause = f"`{hub_id}` is {'private' if repo.private else 'gated'}, so"
    return f"{cause} the Space needs a secret named `HF_TOKEN` in its settings, with a token that can read that model"
