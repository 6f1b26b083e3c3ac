import os
import shutil
import subprocess
import sys

import pytest
from support import ROOT


def program(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
@pytest.mark.parametrize(
    ("gpus", "torch"),
    [
        (None, "torch<=2.16.0"),
        ("580.65.06, 9.0", "torch<=2.16.0"),
        ("590.48.01, 12.0", "torch<=2.16.0"),
        ("535.183.01, 8.0", "torch<2.11"),
        ("580.65.06, 8.6\n580.65.06, 7.0", "torch<2.11"),
        ("550.54.15, 6.1", "torch<2.11"),
    ],
)
def test_run_asks_for_a_torch_that_suits_the_gpus_and_shows_the_progress(tmp_path, gpus, torch):
    for name in ("run", "install-mamba-ssm", "pyproject.toml", ".python-version"):
        shutil.copy(ROOT / name, tmp_path)
    for name in ("pip", "python", "eccdnamamba"):
        program(tmp_path / ".venv/bin" / name, 'echo "$@"')
    program(tmp_path / "bin/nvidia-smi", f"echo '{gpus}'" if gpus else "echo no driver; exit 9")
    environment = {"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}"}
    done = subprocess.run([tmp_path / "run", "embed"], env=environment, capture_output=True, text=True, check=True)
    assert f"install {torch} --editable" in done.stderr and done.stdout == "embed\n"
    assert ("mamba-ssm==" in done.stderr) == bool(gpus)
