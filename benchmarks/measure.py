"""Timing, peak memory and tables for the benchmarks. Memory is read from /proc, so these need Linux."""

import multiprocessing
import re
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any


def seconds(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def medians(*works: Callable[[], Any], repeats: int = 5) -> list[float]:
    """The works take turns, after one round of warming up, so that a slow moment of the machine falls on all."""
    rounds = [[seconds(work) for work in works] for _ in range(repeats + 1)]
    return [statistics.median(times) for times in zip(*rounds[1:], strict=True)]


def memory_gb(field: str = "VmHWM") -> float:
    """This process's peak resident memory, or with `VmRSS` its present one."""
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e9


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print("\n| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|", flush=True)
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
