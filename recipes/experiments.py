"""Print the tables of docs/results.md, docs/classifier.md and docs/cancer-motifs.md, one experiment at a time.

    python recipes/experiments.py EXPERIMENT --data FOLDER -o runs

FOLDER has a folder for each task, and `circles`, each with train.tsv.gz, dev.tsv.gz and test.tsv.gz (.csv.gz for GUE).
Finished runs are kept in the output, and not repeated.
"""

import argparse
import logging
from pathlib import Path

import embedding_results
import hairpin_results
import length_results
import motif_results
import sample_results
import scan_results
import study_results
import task_results
from studies import Studies
from task_results import MODELS, TASKS, Runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    experiments = ("tasks", "samples", "checks", "hairpins", "long-context", "augmentation", "tokens", "gue", "motifs")
    of_classifier = {"studies": study_results.differences, "heads": study_results.heads, "scan": scan_results.density}
    parser.add_argument("experiment", choices=(*experiments, "embeddings", *of_classifier))
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--genome", type=Path, help="hg19, for samples, long-context, studies, heads and scan")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--model", type=Path, help="for embeddings: another encoder than the bundled one")
    parser.add_argument("--split", choices=("dev", "test"), default="test", help="for embeddings; choose on dev")
    parser.add_argument("-o", "--output", type=Path, required=True)
    options = parser.parse_args()
    if options.experiment in ("samples", "long-context", *of_classifier) and options.genome is None:
        parser.error(f"{options.experiment} needs --genome")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("eccdnamamba").setLevel(logging.INFO)
    if options.experiment in of_classifier:
        of_classifier[options.experiment](Studies(options.data, options.genome), options.output)
        return
    runs = Runs(options.data, options.output, options.seeds, options.genome)
    {
        "tasks": lambda: task_results.tasks(runs, options.tasks, options.models),
        "samples": lambda: sample_results.cancer_samples(runs),
        "checks": lambda: sample_results.checks(runs),
        "hairpins": lambda: hairpin_results.hairpins(runs),
        "long-context": lambda: length_results.long_context(runs, options.genome),
        "augmentation": lambda: task_results.augmentation(runs),
        "tokens": lambda: length_results.tokens(runs),
        "motifs": lambda: motif_results.cancer_motifs(runs),
        "embeddings": lambda: embedding_results.embeddings(options.data, options.model, options.split),
        "gue": lambda: task_results.gue(runs),
    }[options.experiment]()


if __name__ == "__main__":
    main()
