import logging
from types import SimpleNamespace

import pytest
import torch

import eccdnamamba
from eccdnamamba.inference.runtime import Runtime


@pytest.mark.parametrize(
    ("accelerator", "capability", "default"),
    [("mps", None, "cpu"), ("cuda", (8, 6), "cuda:0"), ("cuda", (12, 0), "cuda:0"), ("cuda", (6, 1), "cpu")],
)
def test_a_macs_gpu_or_one_too_old_for_torch_is_used_only_on_request(monkeypatch, accelerator, capability, default):
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_80", "sm_120", "compute_120"])
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: capability)
    machine = {"is_available": True, "current_accelerator": torch.device(accelerator), "device_count": 1}
    monkeypatch.setattr(torch, "accelerator", SimpleNamespace(**{k: lambda v=v: v for k, v in machine.items()}))
    assert str(Runtime.choose(None, None).device) == default
    assert Runtime.choose(accelerator, None).device.type == accelerator


@pytest.mark.parametrize("command", ["embed", "predict", "explain"])
@pytest.mark.slow
def test_a_command_says_once_where_it_runs(caplog, backend, command):
    circles = [eccdnamamba.Circle(name, "ACGGTCATTGCAGGCT" * 12) for name in "ab"]
    with caplog.at_level(logging.INFO, "eccdnamamba"):
        getattr(eccdnamamba, command)(
            circles, device="cpu", batch_tokens=50, **{"steps": 2} if command == "explain" else {}
        )
    name = "numba" if backend == "auto" else "torch"
    assert caplog.text.count(f"Running on cpu in float32, with the {name} back end") == 1
