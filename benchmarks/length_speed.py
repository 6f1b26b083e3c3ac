"""Time and memory against the length of one circle, each in a new process."""

import random
import tempfile
from pathlib import Path

from measure import in_new_process, memory_gb, print_table, seconds

import eccdnamamba
from eccdnamamba.inference.checkpoint import load_tokenizer

LENGTHS = [50_000, 200_000, 500_000, 1_000_000, 2_000_000, 5_000_000]


def _dna(length: int, seed: int = 0) -> str:
    return "".join(random.Random(seed).choices("ACGT", k=length))


def _embed(length: int, model: str | None = None) -> tuple[float, float]:
    eccdnamamba.embed(_dna(300 if model else 20_000), model=model)
    sequence = _dna(length)
    return seconds(lambda: eccdnamamba.embed(sequence, model=model)), memory_gb()


def length(plot: Path | None) -> None:
    times, memory = zip(*(in_new_process(_embed, bases) for bases in LENGTHS), strict=True)
    rows = zip(LENGTHS, times, memory, strict=True)
    print_table(
        ["bases", "s", "s per Mb", "GB"], ([f"{n:,}", f"{t:.2f}", f"{1e6 * t / n:.1f}", f"{m:.2f}"] for n, t, m in rows)
    )
    if plot:
        import matplotlib.pyplot as plt

        figure, panels = plt.subplots(1, 2, figsize=(8, 3), layout="constrained", gridspec_kw={"wspace": 0.1})
        for panel, values, label in zip(panels, (times, memory), ("seconds", "peak memory (GB)"), strict=True):
            panel.plot([bases / 1e6 for bases in LENGTHS], values, "o-")
            panel.set(xlabel="circle length (Mb)", ylabel=label, xlim=(0, None), ylim=(0, 1.1 * max(values)))
            panel.grid(alpha=0.3)
        figure.suptitle("Embedding one circle, both strands, with the bundled model")
        figure.savefig(plot, dpi=110)


def _save_paper_model(folder: str) -> None:
    # One strand: a second would double the time and leave the memory as it is.
    eccdnamamba.BiMambaModel(eccdnamamba.BiMambaConfig.from_preset("paper", stranded=True)).save_pretrained(folder)
    load_tokenizer(None).save_pretrained(folder)


def _finetune(folder: str) -> tuple[float, float]:
    train = [eccdnamamba.Circle("long", _dna(200_000), "a"), eccdnamamba.Circle("short", _dna(300, 1), "b")]
    dev = [eccdnamamba.Circle(label, _dna(300, seed), label) for seed, label in enumerate("ab", start=2)]
    options = {"model": folder, "last_layers": 2, "pooling": "mean", "max_steps": 1}
    return seconds(lambda: eccdnamamba.finetune(train, f"{folder}/tuned", dev=dev, **options)), memory_gb()


def paper_length() -> None:
    with tempfile.TemporaryDirectory() as folder:
        in_new_process(_save_paper_model, folder)
        results = {"embed, `cls` pooling": in_new_process(_embed, 200_000, folder)}
        results["one `finetune --last-layers 2` step, `mean` pooling"] = in_new_process(_finetune, folder)
    rows = ([name, f"{time:.0f}", f"{memory:.1f}"] for name, (time, memory) in results.items())
    print_table(["`paper` preset, 200 kb, one strand", "s", "GB"], rows)
