"""The demo app as a folder for a Hugging Face Space. It holds the package itself, and any local models."""

import logging
import shutil
from importlib.metadata import requires, version
from pathlib import Path

from ..errors import InputError
from ..io import atomic_directory
from ..io.options import StrPath
from ..loading import BUNDLED
from .card import hub_id
from .saving import model_files

log = logging.getLogger(__name__)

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


def write_space(output: StrPath, model: StrPath | None, classifier: StrPath | None) -> None:
    if any(Path(output).glob("*")):
        raise InputError(f"{output}: this folder is not empty; choose a new one for the Space")
    with atomic_directory(output) as folder:
        shutil.copytree(BUNDLED, folder / "eccdnamamba", ignore=shutil.ignore_patterns("__pycache__", ".*"))
        sources = {}
        for role, source in (("model", model), ("classifier", classifier)):
            sources[role] = hub_id(source)
            if source is not None and sources[role] is None:
                sources[role] = role
                (folder / role).mkdir()
                for path in model_files(Path(source)):
                    shutil.copyfile(path, folder / role / path.name)
        needed = [line for line in requires("eccdnamamba") or [] if "extra ==" not in line]
        (folder / "requirements.txt").write_text("\n".join(needed) + "\n")
        (folder / "README.md").write_text(_README.format(gradio=version("gradio")))
        (folder / "app.py").write_text(_APP.format(**sources))
    log.info(
        f"Wrote the Space to {output}; publish it with `hf upload OWNER/NAME {output} --repo-type space --private`"
    )
