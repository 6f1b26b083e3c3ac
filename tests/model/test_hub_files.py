import tomllib
import zipfile
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, run_python

PATTERNS = ("*_eccdnamamba.py", "*.json", "*.safetensors", "handler.py", "requirements.txt")
HUB_FILES = [path.name for pattern in PATTERNS for path in ROOT.glob(pattern)]


@pytest.mark.parametrize(("blocked", "path"), [(["numba", "llvmlite"], "plain"), ([], "fused")])
def test_autoclasses_pipelines_and_trainer_without_the_package(tmp_path, blocked, path):
    script = Path(__file__).with_name("without_package.py")
    done = run_python(script, ROOT, tmp_path, "eccdnamamba", *blocked, cwd=tmp_path, HF_HOME=str(tmp_path / "home"))
    assert done.stdout.split()[-1] == path


def test_root_files_links_and_build_agree():
    build = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"]
    assert build["force-include"] == {name: f"eccdnamamba/{name}" for name in HUB_FILES}
    assert all((ROOT / "eccdnamamba" / name).readlink() == Path("..", name) for name in HUB_FILES)
    assert (ROOT / "model.safetensors").stat().st_size <= 12_000_000


def test_a_wheel_embeds_outside_the_checkout(tmp_path):
    run_python("-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=ROOT)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path)
    code = "import eccdnamamba as e; e.embed('ACGTTGCA' * 9, 'out.npz'); print(e.__file__)"
    assert str(tmp_path) in run_python("-c", code, cwd=tmp_path, ECCDNAMAMBA_BACKEND="torch").stdout
    assert np.load(tmp_path / "out.npz")["embeddings"].shape == (1, 128)
