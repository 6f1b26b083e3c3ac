"""Runs mamba-ssm's real kernels on a CPU, in Triton's interpreter, and prints how far they are from the plain scan.

It is a script, as the interpreter must be chosen before Triton is imported.
"""

import json
import os
import sys
from contextlib import nullcontext
from types import SimpleNamespace
from unittest.mock import patch

os.environ.update(TRITON_INTERPRET="1", MAMBA_DETERMINISTIC="1", ECCDNAMAMBA_BACKEND="torch")

import torch
from reference import scramble

from eccdnamamba import BiMambaConfig, BiMambaModel
from eccdnamamba import backends_eccdnamamba as backends

torch.cuda.device = lambda _: nullcontext()
torch.cuda.get_device_properties = lambda _: SimpleNamespace(multi_processor_count=1)

topology, calls = sys.argv[1], []
shape = {"hidden_size": 16, "head_dim": 16, "state_size": 16, "num_hidden_layers": 1, "wrap_tokens": 3}
torch.manual_seed(0)
model = scramble(BiMambaModel(BiMambaConfig.from_preset("tiny", vocab_size=50, topology=topology, **shape)))
ids, weights = torch.randint(4, 50, (4, 50)), torch.randn(4, 50, 16)
ids[1, 9:] = ids[2, :37] = ids[3, 1:] = 0  # the first row takes two tiles, and the others share one


def results():
    model.zero_grad()
    states = model(ids).last_hidden_state
    (states * weights).sum().backward()
    return {"output": states.detach(), **{name: value.grad for name, value in model.named_parameters()}}


def kernel(*arguments, **options):
    calls.append([name for name in ("seq_idx", "initial_states") if options[name] is not None])
    return real_kernel(*arguments, **options)


expected, real_kernel = results(), backends._import_mamba_ssm_kernel()
backends._import_mamba_ssm_kernel = lambda: kernel
backends.CPU_TILES, backends.MAMBA_SSM_CHUNK = (32, 32), 16  # small, so that rows cross chunks
with patch("eccdnamamba.modeling_eccdnamamba.choose_backend", return_value=backends.mamba_ssm_backend()):
    actual = results()
errors = {name: float((actual[name] - value).norm() / value.norm()) for name, value in expected.items()}
print(json.dumps({"errors": errors, "given": sorted({name for call in calls for name in call})}))
