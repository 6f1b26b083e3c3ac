"""Where a model runs: the device, the precision, and this process's place among those that `torchrun` started."""

import atexit
import os
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import timedelta

import torch
import torch.distributed as dist

from .errors import InputError

DTYPES = ("float32", "bfloat16")


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    bf16: bool
    rank: int = 0
    world_size: int = 1

    @classmethod
    def choose(cls, device: str | None = None, dtype: str | None = None, *, shared: bool = True) -> "Runtime":
        """By default any accelerator, in bfloat16 where CUDA has it. `shared` joins the other processes."""
        chosen = _device(device)
        if dtype not in (None, *DTYPES):
            raise InputError(f"--dtype must be {' or '.join(DTYPES)}, not {dtype!r}")
        native_bf16 = chosen.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        bf16 = native_bf16 if dtype is None else dtype == "bfloat16"
        if not shared or int(os.environ.get("WORLD_SIZE", 1)) == 1:
            return cls(chosen, bf16)
        if chosen.type == "cuda":
            torch.cuda.set_device(chosen)
        if not dist.is_initialized():
            # The others wait while the first process reads and tokenizes a whole corpus.
            dist.init_process_group("nccl" if chosen.type == "cuda" else "gloo", timeout=timedelta(hours=3))
            atexit.register(lambda: dist.is_initialized() and dist.destroy_process_group())
        return cls(chosen, bf16, dist.get_rank(), dist.get_world_size())

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    @property
    def inference_tokens(self) -> int:
        """The default token budget of a batch that needs no gradients."""
        return 16_384 if self.device.type == "cpu" else 131_072

    def autocast(self) -> AbstractContextManager:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16)

    def total(self, values: torch.Tensor) -> torch.Tensor:
        """The sum of `values` over all processes, on the CPU."""
        if self.world_size > 1:
            values = values.to(self.device, copy=True)
            dist.all_reduce(values)
        return values.cpu()

    def wait(self) -> None:
        self.total(torch.zeros(1))


def _device(name: str | None) -> torch.device:
    accelerator = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else None
    try:
        device = torch.device(name or accelerator or "cpu")
    except RuntimeError:
        raise InputError(f"--device {name!r} is not a device such as cpu, cuda, cuda:1 or mps") from None
    if device.type == "cpu":
        return device
    if device.type == "cuda" and device.index is None:
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    if (
        accelerator is None
        or device.type != accelerator.type
        or (device.index or 0) >= torch.accelerator.device_count()
    ):
        raise InputError(f"--device {name or device}: this machine, or this build of torch, has no such device")
    return device
