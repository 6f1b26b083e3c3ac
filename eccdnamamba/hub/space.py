"""The demo app as a folder for a Hugging Face Space. It holds the package itself, and any local models."""

import shutil
from importlib.metadata import requires, version
from pathlib import Path

from ..inference.checkpoint import BUNDLED
from ..inference.model import LoadedModel
from .saving import save_weights

_README = """---
title: eccDNAMamba
sdk: gradio
sdk_version: {gradio}
python_version: "3.11"
app_file: app.py
license: apache-2.0
---

Embed, classify and fill in circular DNA. For research use only.
"""
_APP = """import os

from eccdnamamba import demo

# A Space sets the address to listen on.
demo(model={model!r}, classifier={classifier!r}, host=os.environ.get("GRADIO_SERVER_NAME", "127.0.0.1"))
"""


def write_space(folder: Path, model: LoadedModel, classifier: LoadedModel | None) -> None:
    shutil.copytree(BUNDLED, folder / "eccdnamamba", ignore=shutil.ignore_patterns("__pycache__", ".*"))
    sources: dict[str, str | None] = {}
    for role, loaded in (("model", model), ("classifier", classifier)):
        sources[role] = (loaded.hub_id or role) if loaded else None
        if loaded and not loaded.hub_id:
            save_weights(folder / role, loaded.transformers_model, loaded.tokenizer)
    needed = [line for line in requires("eccdnamamba") or [] if "extra ==" not in line]
    (folder / "requirements.txt").write_text("\n".join(needed) + "\n")
    (folder / "README.md").write_text(_README.format(gradio=version("gradio")))
    (folder / "app.py").write_text(_APP.format(**sources))
