"""Train the bundled classifier's head on the bundled encoder, score it, and put it into the package.

    python recipes/authentic.py --data FOLDER --genome hg19.fa -o runs/authentic

Run it whenever the encoder changes. FOLDER has `authentic_gc` to train on, and `circles` and `cohorts` for the scores.
"""

import argparse
import json
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from safetensors.torch import save_file
from studies import SPLITS, STUDIES, Studies

import eccdnamamba
from eccdnamamba import Circle, LoadedModel
from eccdnamamba.data.pseudo_circles import CIRCLE_LABEL, PSEUDO_LABEL
from eccdnamamba.hub.saving import save_model
from eccdnamamba.inference.bundled_classifier import ENCODER_FILE, FOLDER, HEAD_FILE, METRICS_FILE, bundled_encoder
from eccdnamamba.inference.checkpoint import BASELINES_FILE

# These are the labels of `controls`, so that its output can be given to `evaluate`.
_LABELS = {"authentic": CIRCLE_LABEL, "pseudo": PSEUDO_LABEL}


def labelled(data: Path, split: str) -> list[Circle]:
    circles = eccdnamamba.read_circles(data / "authentic_gc" / f"{split}.tsv.gz", labelled=True)
    return [replace(circle, label=_LABELS[str(circle.label)]) for circle in circles]


def train(data: Path, output: Path) -> Path:
    """The classifier's folder. One that was trained on this encoder before is kept."""
    folder = output / f"probe-{str(*bundled_encoder().values())[:12]}"
    if not (folder / "metrics.json").exists():
        eccdnamamba.finetune(output=folder, probe=True, **{split: labelled(data, split) for split in SPLITS})
    return folder


def score(model: LoadedModel, circles: list[Circle]) -> dict[str, Any]:
    run = eccdnamamba.evaluate(circles, model=model)
    baseline = run["baselines"]["k-mers"]["auroc"]
    return {"auroc": run["test"]["auroc"], "k-mers": baseline, "circles": run["circles"]["test"]}


def describe(run: dict[str, Any]) -> str:
    others = " and ".join(f"{run['other_studies'][name]['auroc']:.2f} on {text}" for name, text in STUDIES.items())
    return (
        f"The classifier 'authentic' tells human eccDNA calls ({CIRCLE_LABEL}) from stretches of the genome of the "
        f"same length and GC content ({PSEUDO_LABEL}). Its AUROC, where 0.5 is chance, is {run['test']['auroc']:.2f} "
        f"on held-out circles of its own data set, but {others}. A low score does not show that a call is false, and "
        "no score says anything about cancer."
    )


def bundle(trained: Path, studies: Studies, staging: Path) -> None:
    """Only the head, the card and the scores are bundled. The record of the training circles is not."""
    model, run = eccdnamamba.load(trained), json.loads((trained / "metrics.json").read_bytes())
    run["other_studies"] = {name: score(model, studies.with_controls(name)) for name in STUDIES}
    run["origin"] = describe(run)
    shutil.copytree(trained, staging, dirs_exist_ok=True)
    save_model(staging, model.network, model.tokenizer, run)
    FOLDER.mkdir(parents=True, exist_ok=True)
    for name in ("config.json", METRICS_FILE, BASELINES_FILE):
        shutil.copyfile(staging / name, FOLDER / name)
    save_file(model.network.classifier.state_dict(prefix="classifier."), staging / HEAD_FILE)
    shutil.copyfile(staging / HEAD_FILE, FOLDER / HEAD_FILE)
    (FOLDER / ENCODER_FILE).write_text(json.dumps(bundled_encoder(), indent=2) + "\n")
    print(run["origin"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--genome", type=Path, required=True)
    parser.add_argument("-o", "--output", type=Path, required=True)
    options = parser.parse_args()
    bundle(train(options.data, options.output), Studies(options.data, options.genome), options.output / "authentic")


if __name__ == "__main__":
    main()
