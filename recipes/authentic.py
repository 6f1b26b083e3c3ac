"""Train the bundled classifier's head on the bundled encoder, score it, and put it into the package.

    python recipes/authentic.py --data FOLDER --genome hg19.fa -o runs/authentic

Run it whenever the encoder changes. FOLDER has `authentic_gc` to train on, and `circles` and `cohorts` for the scores.
"""

import argparse
import json
import shutil
from pathlib import Path
from typing import Any

from safetensors.torch import save
from studies import SPLITS, STUDIES, Studies
from tables import print_table

import eccdnamamba
from eccdnamamba.data.pseudo_circles import CIRCLE_LABEL, PSEUDO_LABEL
from eccdnamamba.inference.bundled_classifier import ENCODER_FILE, FOLDER, HEAD_FILE, METRICS_FILE, bundled_encoder
from eccdnamamba.inference.checkpoint import BASELINES_FILE, checksum


def train(studies: Studies, output: Path) -> Path:
    """The classifier's folder. One that was trained on this encoder before is kept."""
    folder = output / f"probe-{checksum(eccdnamamba.load().network)[:12]}"
    if not (folder / METRICS_FILE).exists():
        eccdnamamba.finetune(output=folder, probe=True, **{split: studies.labelled(split) for split in SPLITS})
    return folder


def aurocs(run: dict[str, Any]) -> dict[str, Any]:
    return {
        "circles": run["circles"]["test"],
        "auroc": run["test"]["auroc"],
        "interval": run["intervals"]["auroc"],
        "k-mers": run["baselines"]["k-mers"]["auroc"],
    }


def describe(run: dict[str, Any]) -> str:
    others = " and ".join(f"{run['other_studies'][name]['auroc']:.2f} on {text}" for name, text in STUDIES.items())
    return (
        f"The classifier 'authentic' tells human eccDNA calls ({CIRCLE_LABEL}) from stretches of the genome of the "
        f"same length and GC content ({PSEUDO_LABEL}). Its AUROC, where 0.5 is chance, is {run['test']['auroc']:.2f} "
        f"on held-out circles of its own data set, but {others}. A low score does not show that a call is false, and "
        "no score says anything about cancer."
    )


def scored(trained: Path, studies: Studies) -> dict[str, Any]:
    """The run's record, with the other studies' scores. `evaluate` leaves out near copies of training circles."""
    model, run = eccdnamamba.load(trained), json.loads((trained / METRICS_FILE).read_bytes())
    others = {name: aurocs(eccdnamamba.evaluate(studies.with_controls(name), model=model)) for name in STUDIES}
    return run | {"other_studies": others, "origin": describe(run | {"other_studies": others})}


def bundle(trained: Path, run: dict[str, Any]) -> None:
    """Only the head, the baselines and the scores are bundled. The record of the training circles is not."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    (FOLDER / HEAD_FILE).write_bytes(
        save(eccdnamamba.load(trained).network.classifier.state_dict(prefix="classifier."))
    )
    for name in ("config.json", BASELINES_FILE):
        shutil.copyfile(trained / name, FOLDER / name)
    for name, record in {METRICS_FILE: run, ENCODER_FILE: bundled_encoder()}.items():
        (FOLDER / name).write_text(json.dumps(record, indent=2) + "\n")


def report(run: dict[str, Any]) -> None:
    rows = (
        [
            name,
            f"{scores['circles']:,}",
            "{:.2f} ({:.2f} to {:.2f})".format(scores["auroc"], *scores["interval"]),
            f"{scores['k-mers']:.2f}",
        ]
        for name, scores in {"own": aurocs(run), **run["other_studies"]}.items()
    )
    print_table(["study", "circles and controls", "AUROC", "trees on k-mers"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--genome", type=Path, required=True)
    parser.add_argument("-o", "--output", type=Path, required=True)
    options = parser.parse_args()
    studies = Studies(options.data, options.genome)
    trained = train(studies, options.output)
    bundle(trained, run := scored(trained, studies))
    report(run)


if __name__ == "__main__":
    main()
