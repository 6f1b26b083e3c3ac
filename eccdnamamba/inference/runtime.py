"""Where a model runs: the device, the precision, and this process's place among those that `torchrun` started."""

import atexit
import json
import logging
import os
import re
import sys
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import cached_property
from typing import Any

import torch
import torch.distributed as dist
from tqdm.auto import tqdm

from ..backends_eccdnamamba import choose_backend
from ..configuration_eccdnamamba import BiMambaConfig
from ..errors import InputError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Runtime:
    """`dtype` is the precision that the user asked for, if any."""

    device: torch.device
    dtype: str | None
    rank: int = 0
    world_size: int = 1
    _announced: set[str] = field(default_factory=set, compare=False, repr=False)

    @classmethod
    def choose(cls, device: str | None, dtype: str | None) -> "Runtime":
        """One process, by default on any accelerator but a Mac's, whose speed and results are unmeasured."""
        return cls(_device(device), dtype)

    def distributed(self) -> "Runtime":
        """Joined to the other processes, if a launcher started any."""
        if int(os.environ.get("WORLD_SIZE", 1)) == 1:
            return self
        if self.device.type == "cuda":
            torch.cuda.set_device(self.device)
        if not dist.is_initialized():
            # The others wait while the first process reads and tokenizes a whole corpus.
            dist.init_process_group("nccl" if self.device.type == "cuda" else "gloo", timeout=timedelta(hours=3))
            atexit.register(lambda: dist.destroy_process_group() if dist.is_initialized() else None)
        return replace(self, rank=dist.get_rank(), world_size=dist.get_world_size())

    @cached_property
    def bf16(self) -> bool:
        if self.dtype is not None:
            return self.dtype == "bfloat16"
        return self.device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    @property
    def inference_tokens(self) -> int:
        """The default token budget of a batch that needs no gradients."""
        return 16_384 if self.device.type == "cpu" else 131_072

    def announce(self, config: Any) -> None:
        """Say once where and how a model with this config runs."""
        message = f"Running on {self.device} in {'bfloat16' if self.bf16 else 'float32'}"
        if config.model_type == BiMambaConfig.model_type:
            backend = choose_backend(config, self.device, torch.float32).name
            message += f", with the {backend} back end"
            message += " (mamba-ssm would be faster)" * (self.device.type == "cuda" and backend == "torch")
        if message not in self._announced:
            self._announced.add(message)
            log.info(message)

    def progress(self, unit: str, **details: Any) -> Any:
        """A bar for a terminal or a notebook. On a pipe it would fill the log, and fail if the reader went away."""
        shown = self.is_main and sys.stderr is not None
        return tqdm(unit=unit, delay=2, leave=False, disable=None if shown else True, **details)

    def autocast(self) -> AbstractContextManager:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16)

    def total(self, values: torch.Tensor) -> torch.Tensor:
        """The sum of `values` over all processes, on the CPU."""
        if self.world_size > 1:
            values = values.to(self.device, copy=True)
            dist.all_reduce(values)
        return values.cpu()

    def broadcast(self, value: Any) -> Any:
        """The first process's value, once it has one. The others get it through JSON, with arrays as lists."""
        if self.world_size == 1:
            return value
        text = json.dumps(value, default=lambda array: array.tolist()).encode() if self.is_main else b""
        size = int(self.total(torch.tensor([len(text)])))
        content = self.total(torch.frombuffer(bytearray(text.ljust(size, b"\0")), dtype=torch.uint8))
        return value if self.is_main else json.loads(content.numpy().tobytes())


def _is_too_old(accelerator: torch.device) -> bool:
    """Whether torch sees an NVIDIA GPU that is older than any that it was built for."""
    built = re.findall(r"sm_(\d+)(\d)", " ".join(torch.cuda.get_arch_list())) if accelerator.type == "cuda" else []
    return bool(built) and torch.cuda.get_device_capability() < min((int(a), int(b)) for a, b in built)


def _device(name: str | None) -> torch.device:
    accelerator = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else None
    default = "cpu" if accelerator is None or accelerator.type == "mps" or _is_too_old(accelerator) else accelerator
    try:
        device = torch.device(name or default)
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
