import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, run_python

PATTERNS = ("*_eccdnamamba.py", "*.json", "*.safetensors", "handler.py")
HUB_FILES = [path.name for pattern in PATTERNS for path in ROOT.glob(pattern)]


OLDEST = Path(sys.prefix, "oldest")  # transformers 5.17, which `./run test` puts there


@pytest.mark.parametrize(("path", "oldest"), [("plain", False), ("fused", False), ("fused", True)])
@pytest.mark.slow
def test_autoclasses_pipelines_and_trainer_without_the_package(tmp_path, path, oldest):
    if oldest and not OLDEST.is_dir():
        pytest.skip("needs the oldest supported transformers")
    blocked = ["eccdnamamba", *(["numba", "llvmlite"] if path == "plain" else [])]
    environment = {"HF_HOME": str(tmp_path / "home"), **({"PYTHONPATH": str(OLDEST)} if oldest else {})}
    done = run_python(
        Path(__file__).with_name("without_package.py"), ROOT, tmp_path, *blocked, cwd=tmp_path, **environment
    )
    used, version = done.stdout.split()[-2:]
    assert used == path and (version.startswith("5.17.") or not oldest)


def test_root_files_links_and_build_agree():
    build = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"]
    assert build["force-include"] == {name: f"eccdnamamba/{name}" for name in HUB_FILES}
    assert all((ROOT / "eccdnamamba" / name).readlink() == Path("..", name) for name in HUB_FILES)
    assert (ROOT / "model.safetensors").stat().st_size <= 12_000_000


@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.slow
def test_an_installed_copy_embeds_outside_the_checkout(tmp_path, source):
    if source == "wheel":
        run_python("-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=ROOT)
    elif not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    package = next(tmp_path.glob("*.whl")) if source == "wheel" else f"git+{ROOT.as_uri()}"
    site = tmp_path / "site"
    run_python("-m", "pip", "install", "--no-deps", "--no-index", "--no-build-isolation", "--target", site, package)
    assert not any(path.is_symlink() for path in site.rglob("*"))
    (tmp_path / "in.fa").write_text(">a\n" + "ACGTTGCA" * 9)
    arguments = ["-v", site / "bin/eccdnamamba", "embed", "in.fa", "-o", "out.npz"]
    done = run_python(*arguments, cwd=tmp_path, PYTHONPATH=str(site), ECCDNAMAMBA_BACKEND="torch", HF_HUB_OFFLINE="1")
    assert str(site / "eccdnamamba/modeling_eccdnamamba.py") in done.stderr
    assert np.load(tmp_path / "out.npz")["embeddings"].shape == (1, 512)
