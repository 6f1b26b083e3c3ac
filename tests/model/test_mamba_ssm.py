"""The logic around mamba-ssm, with a recurrence standing in for its kernel."""

import sys
from types import SimpleNamespace

import pytest
import torch
from reference import recurrence, scramble
from support import relative_error

from eccdnamamba import BiMambaConfig, BiMambaModel
from eccdnamamba import scan_eccdnamamba as scans

CUDA = torch.device("cuda")


@pytest.fixture
def calls(monkeypatch):
    seen = []

    def kernel(x, dt, A, B, C, chunk_size, D=None, initial_states=None, seq_idx=None, return_final_states=False):
        assert x.ndim == B.ndim == C.ndim == 4 and len(x) == B.shape[2] == 1
        assert seq_idx is None or (seq_idx.dtype == torch.int32 and seq_idx.shape == x.shape[:2])
        seen.append((x.numel(), seq_idx is not None, initial_states is not None))
        lengths = [x.shape[1]] if seq_idx is None else seq_idx.unique_consecutive(return_counts=True)[1].tolist()
        start = x.new_zeros(*x.shape[2:], B.shape[3]) if initial_states is None else initial_states[0]
        rows = zip(*(value.split(lengths) for value in (x[0], dt[0], B[0, :, 0], C[0, :, 0])), strict=True)
        y, states = zip(*(recurrence(x, dt, A, B, C, D, start) for x, dt, B, C in rows), strict=True)
        return (torch.cat(y)[None], states[-1][None]) if return_final_states else torch.cat(y)[None]

    monkeypatch.setitem(
        sys.modules, "mamba_ssm.ops.triton.ssd_combined", SimpleNamespace(mamba_chunk_scan_combined=kernel)
    )
    scans.mamba_ssm_backend.cache_clear()
    yield seen
    scans.mamba_ssm_backend.cache_clear()


def test_it_is_chosen_on_cuda_when_installed(calls, monkeypatch):
    assert scans.choose_backend(BiMambaConfig(), CUDA, torch.bfloat16).name == "mamba-ssm"
    monkeypatch.setitem(sys.modules, "mamba_ssm.ops.triton.ssd_combined", None)
    scans.mamba_ssm_backend.cache_clear()
    assert scans.choose_backend(BiMambaConfig(), CUDA, torch.bfloat16).name == "torch"


@pytest.mark.parametrize("topology", ["wrap", "ring"])
def test_packed_and_split_calls_give_the_plain_result(calls, monkeypatch, topology):
    model = scramble(BiMambaModel(BiMambaConfig.from_preset("tiny", num_hidden_layers=1, topology=topology)))
    ids = torch.randint(4, 99, (4, 600))
    ids[1, 9:] = ids[2, :570] = ids[3, 1:] = 0
    expected = model(ids).last_hidden_state

    monkeypatch.setattr(scans, "DEVICE_TILE_ELEMENTS", 2**18)
    backend = scans.mamba_ssm_backend()
    monkeypatch.setattr("eccdnamamba.modeling_eccdnamamba.choose_backend", lambda *_: backend)
    monkeypatch.setattr(scans, "CPU_TILE_TOKENS", scans.tile_tokens(model.config, CUDA, backend))
    assert relative_error(model(ids).last_hidden_state, expected) < 1e-5
    sizes, packed, carried = zip(*calls, strict=True)
    assert max(sizes) <= 2**18 and any(packed) and any(carried)


@pytest.mark.parametrize("preset", ["tiny", "small", "paper"])
def test_no_call_nears_the_int32_limit(calls, preset):
    config = BiMambaConfig.from_preset(preset)
    tokens = 2 * scans.tile_tokens(config, CUDA, scans.mamba_ssm_backend())  # wrapped tails can double a tile
    assert tokens * (2 * config.inner_size + 2 * config.state_size + config.num_heads) < 2**31
    assert tokens * config.num_heads * scans.MAMBA_SSM_CHUNK < 2**31
