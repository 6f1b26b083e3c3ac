"""Time this checkout beside another. They take turns, in processes of their own.

Both use the other's bundled weights, except in `embed-own`, where each uses its own.

python benchmarks/compare.py OTHER_CHECKOUT --data FOLDER [--rounds N] [--works WORK ...]
"""

import argparse
import multiprocessing
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

from measure import print_table, seconds

ROOT = Path(__file__).resolve().parent.parent
_STEPS = {"finetune": 16, "pretrain": 5}
WORKS = ("embed", "embed-own", *_STEPS)


def _use(checkout: Path) -> None:
    sys.path.insert(0, str(checkout))


def _time(work: str, data: Path, weights: Path) -> float:
    """Seconds to embed the dev circles from file to file, or for the median default step of training on them."""
    from torch.optim.optimizer import register_optimizer_step_post_hook

    import eccdnamamba

    source, ends = data / "dev.tsv.gz", []
    with tempfile.TemporaryDirectory() as folder:
        if work not in _STEPS:
            settings: dict[str, Any] = {"cut": "known", "model": weights} if work == "embed" else {}
            return seconds(partial(eccdnamamba.embed, source, f"{folder}/out.npz", **settings))
        circles = list(eccdnamamba.read_circles(source))
        dev = [eccdnamamba.Circle(c.id, c.sequence[:50], c.label) for c in islice(circles, 0, None, 100)]
        train = [eccdnamamba.Circle(c.id, c.sequence, c.label) for c in circles]
        with register_optimizer_step_post_hook(lambda *_: ends.append(time.perf_counter())):
            settings = {"dev": dev, "model": weights, "max_steps": 1 + _STEPS[work]}
            getattr(eccdnamamba, work)(train, f"{folder}/out", **settings)
    return statistics.median(end - start for start, end in pairwise(ends))  # a few steps end with a dev score


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("other", type=Path)
    parser.add_argument("--data", type=Path, required=True, help="a folder with dev.tsv.gz of real, labelled circles")
    parser.add_argument("--rounds", type=int, default=3, help="after one round of warming up")
    parser.add_argument("--works", nargs="+", choices=WORKS, default=WORKS)
    options = parser.parse_args()
    spawn, rows = multiprocessing.get_context("spawn"), []
    pools = [ProcessPoolExecutor(1, spawn, _use, (checkout,)) for checkout in (ROOT, options.other.resolve())]
    for work in options.works:
        rounds = [
            [pool.submit(_time, work, options.data, options.other).result() for pool in pools]
            for _ in range(options.rounds + 1)
        ]
        own, other = (statistics.median(times) for times in zip(*rounds[1:], strict=True))
        rows.append([work, f"{own:.3f}", f"{other:.3f}", f"{other / own:.2f}"])
    print_table(["work", "s", "the other's s", "x faster"], rows)


if __name__ == "__main__":
    main()
