"""mamba-ssm, as `./run test` installs it: with no compiled extension."""

import importlib.util
import json
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from support import run_python

from eccdnamamba import BiMambaConfig
from eccdnamamba import backends_eccdnamamba as backends

CUDA = torch.device("cuda")
needs_it = pytest.mark.skipif(not importlib.util.find_spec("mamba_ssm"), reason="needs mamba-ssm, and so Linux")


@needs_it
@pytest.mark.slow
@pytest.mark.parametrize("topology", ["ring", "wrap", "linear"])
def test_the_real_kernels_give_the_plain_outputs_and_gradients_for_packed_and_split_rows(topology):
    result = json.loads(run_python(Path(__file__).with_name("interpreted.py"), topology).stdout)
    assert result["given"] == ["initial_states", "seq_idx"]
    assert result["errors"].pop("output") < 1e-5
    assert max(result["errors"].values()) < 1e-4, result["errors"]


@pytest.fixture
def install(monkeypatch, tmp_path):
    """A function that installs a package named mamba_ssm, given the source of its scan."""

    def write(source):
        (tmp_path / "mamba_ssm/ops/triton").mkdir(parents=True)
        (tmp_path / "mamba_ssm/__init__.py").write_text("import selective_scan_cuda")
        (tmp_path / "mamba_ssm/ops/triton/ssd_combined.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path)

    backends.mamba_ssm_backend.cache_clear()
    yield write
    backends.mamba_ssm_backend.cache_clear()


def test_it_is_chosen_on_cuda_without_its_compiled_extension(install):
    install("mamba_chunk_scan_combined = print")
    assert backends.choose_backend(BiMambaConfig(), CUDA, torch.bfloat16).name == "mamba-ssm"
    assert not [name for name in sys.modules if name.startswith("mamba_ssm")]


def test_a_broken_installation_is_reported_with_its_cause(install, caplog):
    install("import no_such_library")
    assert backends.choose_backend(BiMambaConfig(), CUDA, torch.bfloat16).name == "torch"
    assert "mamba-ssm is installed but does not work" in caplog.text and "no_such_library" in caplog.text


@pytest.mark.parametrize("preset", ["tiny", "small", "paper"])
def test_no_call_nears_the_int32_limit(preset):
    config = BiMambaConfig.from_preset(preset, topology="ring")
    tokens = 2 * backends.tile_sizes(config, CUDA, SimpleNamespace(name="mamba-ssm")).most  # a ring goes round twice
    assert tokens * (2 * config.inner_size + 2 * config.state_size + config.num_heads) < 2**31
    assert tokens * config.num_heads * backends.MAMBA_SSM_CHUNK < 2**31
