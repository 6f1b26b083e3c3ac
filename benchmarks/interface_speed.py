"""Start-up, and each command and pipeline on many short circles, where overheads show most, and on long ones."""

import os
import random
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import transformers
from measure import medians, print_table, seconds

import eccdnamamba
from eccdnamamba.inference.checkpoint import BUNDLED, quiet

COUNTS = (1, 1_000, 10_000)
_STEPS = 20


def _command(*arguments: object, **environment: str) -> None:
    command = [sys.executable, "-m", "eccdnamamba", *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True, env={**os.environ, **environment})


def startup() -> None:
    with tempfile.TemporaryDirectory() as folder:
        embed = partial(_command, "embed", "ACGT" * 50, "-o", f"{folder}/out.npz", NUMBA_CACHE_DIR=folder)
        times = {"`eccdnamamba --help`": medians(partial(_command, "--help"))[0]}
        times["`embed` of one circle, first run, compiling the kernels"] = seconds(embed)
        times["the same, later"] = seconds(embed)
        times["importing torch and transformers' model classes, alone"] = seconds(
            lambda: subprocess.run([sys.executable, "-c", "from transformers import PreTrainedModel"], check=True)
        )
    print_table(["start-up", "s"], ([name, f"{time:.2f}"] for name, time in times.items()))


def _write_inputs(folder: Path) -> None:
    rng, spacing = random.Random(0), 600
    genome = rng.randbytes(spacing * max(COUNTS)).translate(b"ACGT" * 64).decode()
    (folder / "genome.fa").write_text(f">chr1\n{genome}\n")
    for count in COUNTS:
        places = [(start, start + rng.randint(80, 160)) for start in range(0, spacing * count, spacing)]
        (folder / f"{count}.bed").write_text("".join(f"chr1\t{start}\t{end}\n" for start, end in places))
        rows = "".join(f"{rng.choice('ab')}\t{genome[start:end]}\n" for start, end in places)
        (folder / f"{count}.tsv").write_text(f"label\tsequence\n{rows}")


def _pipeline(task: str, model: Path, mask: str = "") -> Callable[[list[str]], None]:
    with quiet():
        pipeline: Any = transformers.pipeline(task, str(model), trust_remote_code=True)
    options = {"feature-extraction": {"pooled": True}, "text-classification": {"force": True}}.get(task, {})

    def run(texts: list[str]) -> None:
        deque(pipeline((text[:40] + mask + text[40:] for text in texts), **options), maxlen=0)

    run(["ACGGT" * 20])
    return run


def _rows(folder: Path) -> Iterator[list[object]]:
    classifier, genome = folder / "classifier", ["--genome", folder / "genome.fa"]
    eccdnamamba.finetune(folder / "1000.tsv", classifier, max_steps=1)
    _command("extract", folder / "1.bed", *genome, "-o", folder / "out.fa")  # indexes the genome

    def texts(count: int) -> list[str]:
        return [line.split("\t")[1] for line in (folder / f"{count}.tsv").read_text().splitlines()[1:]]

    def command(name: str, suffix: str, output: str, *flags: object) -> Callable[[int], float]:
        lead = [name, "--train"] if name == "finetune" else [name]
        return lambda count: seconds(
            partial(_command, *lead, folder / f"{count}.{suffix}", "-o", folder / output, *flags)
        )

    def pipeline(task: str, model: Path, mask: str = "") -> Callable[[int], float]:
        run = _pipeline(task, model, mask)
        return lambda count: seconds(partial(run, texts(count)))

    few = ["--force", "--max-steps", _STEPS, "--dev", folder / "1.tsv"]
    works = {
        "`extract`": command("extract", "bed", "out.fa", *genome),
        "`controls`": command("controls", "bed", "out.tsv", *genome),
        "`embed`": command("embed", "tsv", "out.npz"),
        "`predict`": command("predict", "tsv", "out.tsv", "--model", classifier),
        f"`pretrain`, {_STEPS} steps": command("pretrain", "tsv", "pretrained", *few),
        f"`finetune`, {_STEPS} steps": command("finetune", "tsv", "tuned", *few),
        "`feature-extraction`": pipeline("feature-extraction", BUNDLED),
        "`text-classification`": pipeline("text-classification", classifier),
        "`fill-mask`": pipeline("fill-mask", BUNDLED, "[MASK]"),
    }
    for name, work in works.items():
        yield [name, *("needs two classes" if "finetune" in name and n == 1 else f"{work(n):.2f}" for n in COUNTS)]


def interfaces() -> None:
    with tempfile.TemporaryDirectory() as folder:
        _write_inputs(Path(folder))
        print_table(["seconds for", *(f"{count:,}" for count in COUNTS)], _rows(Path(folder)))


def long_circles() -> None:
    sizes = [(30, 300), (1, 10_000), (1, 50_000)]
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder, "classifier")
        eccdnamamba.save("authentic", saved)
        model = eccdnamamba.load(saved)
        works: dict[str, Callable[[list[str]], Any]] = {
            "`predict`": partial(model.predict, force=True),
            "`text-classification`": _pipeline("text-classification", saved),
            "`feature-extraction`": _pipeline("feature-extraction", BUNDLED),
            "`fill-mask`": _pipeline("fill-mask", BUNDLED, "[MASK]"),
            "`explain`": partial(model.explain, force=True),
        }
        rng = random.Random(0)
        inputs = [["".join(rng.choices("ACGT", k=length)) for _ in range(count)] for count, length in sizes]
        model.explain(inputs[0][:1])
        rows = ([name, *(f"{seconds(partial(work, texts)):.2f}" for texts in inputs)] for name, work in works.items())
        print_table(["seconds for", *(f"{count} x {length:,} bp" for count, length in sizes)], rows)
