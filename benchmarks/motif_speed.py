"""Motif discovery at the paper's size, and at half and twice it, each in a new process."""

import random

import numpy as np
from measure import in_new_process, memory_gb, print_table, seconds

from eccdnamamba import Circle
from eccdnamamba.analysis.discovery import Discovery, discover

_FOREGROUND, _BACKGROUND, _WORDS = 28_000, 29_000, 20


def _circles(count: int, words: list[str], rng: random.Random) -> list[Circle]:
    """Log-normal lengths with the mean of the paper's corpus, 480 bp. Each word is in 5%, with 5% of bases redrawn."""
    circles = []
    for index in range(count):
        length = min(10_000, 60 + round(rng.lognormvariate(5.72, 0.8)))
        text = rng.randbytes(length).translate(b"ACGT" * 64).decode()
        for word in (word for word in words if rng.random() < 0.05):
            at, site = rng.randrange(length), "".join(rng.choice("ACGT") if rng.random() < 0.05 else b for b in word)
            text = site + (text[at:] + text[:at])[len(site) :]
        circles.append(Circle(str(index), text))
    return circles


def _row(scale: float) -> list[str]:
    rng, found = random.Random(0), list[Discovery]()
    words = ["".join(rng.choices("ACGT", k=rng.randint(9, 14))) for _ in range(_WORDS)]
    sets = _circles(round(scale * _FOREGROUND), words, rng), _circles(round(scale * _BACKGROUND), [], rng)
    discover(sets[0][:100], sets[1][:100])  # compiles the kernels
    time = seconds(lambda: found.append(discover(*sets)))
    bases = np.sum([len(circle.sequence) for circles in sets for circle in circles])
    sizes = [f"{len(sets[0]):,} against {len(sets[1]):,}", f"{bases / 1e6:.0f}"]
    return [*sizes, f"{len(found[0].motifs)} of {found[0].tested}", f"{time:.0f}", f"{memory_gb():.2f}"]


def discovery() -> None:
    rows = (in_new_process(_row, scale) for scale in (0.5, 1, 2))
    print_table(["circles", "Mb", "motifs kept", "s", "GB"], rows)
