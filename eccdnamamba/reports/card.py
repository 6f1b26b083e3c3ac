"""The model card, written from a run's record. It holds no path, and no sequence or id from the training data."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

from huggingface_hub import EvalResult, ModelCardData

from ..evaluation.wording import METRIC_NAMES, baseline_name, circle_counts, final_split, shared_warnings
from ..handler import task_of

# The start of the Alu repeat, which is common in human eccDNA.
ALU = "GGCCGGGCGCGGTGGCTCACGCCTGTAATCCCAGCACTTTGGGAGGCCGAGGCGGGCGGATCACGAGGTCAGGAGATCGAGACCATCCTGGC"
_HERE = 'model = "."  # this folder, or its Hub id'
PAPER = '"eccDNAMamba: A Pre-Trained Model for Ultra-Long eccDNA Sequence Analysis"'

_KINDS = {
    "fill-mask": "masked language model",
    "feature-extraction": "encoder",
    "token-classification": "token classifier",
}
_TAGS = ["biology", "genomics", "dna"]
_LIMITS = """## Limits

- For research use only. It is not a diagnostic test.
- One `[MASK]` is one BPE token, of about 5 bases, not one base.
- The Hub's free widget does not run custom code, so its examples show outputs recorded from this model. `handler.py`
  serves the model on an Inference Endpoint.
- Scores hold for data like that above. A label that belongs to a sample may be learned from the sample's protocol."""


def _text(value: object) -> str:
    """Users' words, with each character that Markdown or HTML could act on written as an entity."""
    return re.sub(r"[^\w ,.+%²-]|(?<!\w)_|_(?!\w)|(?<=www)\.", lambda match: f"&#{ord(match[0])};", str(value))


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = ["| " + " | ".join(map(_text, row)) + " |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def _scores(run: dict[str, Any]) -> tuple[str, dict[str, float]]:
    split = final_split(run)
    return split, {name: value for name, value in run.get(split, {}).items() if name not in ("step", "unigram_loss")}


def _front_matter(task: str, run: dict[str, Any], **details: Any) -> str:
    split, scores = _scores(run)
    dataset: dict[str, Any] = {
        "dataset_type": "private",
        "dataset_name": f"This run's {split} circles",
        "dataset_split": split,
    }
    results = [
        EvalResult(task, metric_type=key, metric_value=round(value, 4), **dataset) for key, value in scores.items()
    ]
    metadata = ModelCardData(
        library_name="transformers",
        pipeline_tag=task,
        base_model=run.get("base_model"),
        eval_results=results or None,
        model_name="eccDNAMamba" if results else None,
        **details,
    )
    return f"---\n{metadata.to_yaml()}\n---"


def _results(run: dict[str, Any]) -> list[str]:
    split, scores = _scores(run)
    if not scores:
        return ["No metrics were measured for this model."]
    if "baselines" in run:
        others = {baseline_name(name): values for name, values in run["baselines"].items()}
        circles = "held-out" if run.get("folds") else split
        lead = f"The table is for the {circles} circles; the weights were chosen on dev. {run['verdict']}"
    else:
        others = {"token frequencies": {"loss": run[split]["unigram_loss"]}}
        lead = "Nats per hidden token, with 15% of the dev circles' tokens masked singly."
    rows = (
        [name, *(f"{values[key]:.3f}" for key in scores)] for name, values in {"this model": scores, **others}.items()
    )
    return [lead, _table(["", *(METRIC_NAMES[name] for name in scores)], rows)]


def _data(run: dict[str, Any]) -> list[str]:
    if "circles" not in run:
        return [run.get("data", "The training data was not recorded.")]
    lines = [circle_counts(run)]
    if "classes" in run:
        lines.append(f"Classes: {', '.join(map(_text, run['classes']))}.")
    return [" ".join([*lines, *shared_warnings(run)])]


def _reading(task: str, config: dict[str, Any]) -> str:
    """How a classifier's pipeline reads a circle."""
    notes = {
        " The pipeline gives the label and probabilities of `eccdnamamba predict`.": True,
        " It averages a circle's two strands.": not config["stranded"] or config["cut"] == "unknown",
        " It first rotates each circle to a standard start, as in training.": config["cut"] == "unknown",
        " It weighs classes by `class_weights`; a `note` marks a label that is not the likeliest.": config[
            "class_weights"
        ],
        " A circle far outside `training_range` gets a `reason` and no label.": config["training_range"],
    }
    return "".join(filter(notes.get, notes)) if task == "text-classification" else ""


def _usage(task: str, text: str, config: dict[str, Any]) -> str:
    return f"""```python
from transformers import pipeline

{_HERE}
run = pipeline("{task}", model, trust_remote_code=True)
print(run("{text}")[0])
```

`trust_remote_code=True` runs the Python files stored with the model.{_reading(task, config)}"""


def _record(run: dict[str, Any], shape: dict[str, Any]) -> list[str]:
    settings = shape | {name: value for name, value in run.get("settings", {}).items() if value is not None}
    rows = ([name, json.dumps(value).strip('"')] for name, value in settings.items())
    return ["## Data", *_data(run), "## Results", *_results(run), "## Settings", _table(["setting", "value"], rows)]


def external_card(model_type: str, run: dict[str, Any]) -> str:
    sections = [
        _front_matter("text-classification", run, tags=_TAGS),
        f"# A {_text(model_type)} model for DNA",
        "Fine-tuned with `eccdnamamba finetune`, and run with `eccdnamamba predict`. For research use only. "
        "It has its base model's licence.",
        *_record(run, {}),
    ]
    return "\n\n".join(sections) + "\n"


def model_card(config: dict[str, Any], parameters: int, example: dict[str, Any] | None, run: dict[str, Any]) -> str:
    """The text of README.md. `example` is for the Hub's widget. `run` is what metrics.json holds, and may be empty."""
    task = task_of(config["architectures"])
    kind = _KINDS.get(task, "classifier")
    kind = "regression model" if config["problem_type"] == "regression" else kind
    shape = {name: config[name] for name in ("hidden_size", "num_hidden_layers", "topology", "pooling")}
    tags = ["eccdnamamba", *_TAGS, "custom_code"]
    sections = [
        _front_matter(task, run, license="apache-2.0", tags=tags, widget=example and [example]),
        f"# eccDNAMamba {kind}",
        f"A bidirectional Mamba-2 {kind} for circular DNA, of {parameters:,} parameters. The code is the "
        f"`eccdnamamba` package, an independent implementation of {PAPER}. {run.get('origin', '')}".rstrip(),
        *(f"{words}: [{_text(name)}]({url})." for words, name, url in run.get("links", ())),
        *["## Use", _usage(task, example["text"] if example else ALU, config)],
        *_record(run, shape),
        _LIMITS,
    ]
    return "\n\n".join(sections) + "\n"
