"""The model card, written from a run's record. It holds no path, and no sequence or id from the training data."""

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import torch
import yaml
from transformers import FillMaskPipeline, PreTrainedModel, TextClassificationPipeline, TokenizersBackend

from ..configuration_eccdnamamba import BiMambaConfig
from ..io.options import StrPath
from ..training.wording import METRIC_NAMES, final_split, shared_warnings

# The start of the Alu repeat, which is common in human eccDNA.
ALU = "GGCCGGGCGCGGTGGCTCACGCCTGTAATCCCAGCACTTTGGGAGGCCGAGGCGGGCGGATCACGAGGTCAGGAGATCGAGACCATCCTGGC"
HERE = 'model = "."  # this folder, or its Hub id'
PAPER = '"eccDNAMamba: A Pre-Trained Model for Ultra-Long eccDNA Sequence Analysis"'

_TASKS = {"BiMambaForSequenceClassification": "text-classification", "BiMambaForMaskedLM": "fill-mask"}
_LIMITS = """## Limits

- For research use only. It is not a diagnostic test.
- One `[MASK]` is one BPE token, of about 5 bases, not one base.
- The Hub's free widget does not run custom code, so its examples show outputs recorded from this model. `handler.py`
  serves the model on an Inference Endpoint.
- Scores hold for data like that above. A label that belongs to a sample may be learned from the sample's protocol."""


def hub_id(source: StrPath | None) -> str | None:
    """`source` if it names a Hub repo. A folder's path is private, and means nothing to a reader."""
    return None if source is None or Path(source).exists() else str(source)


def _text(value: object) -> str:
    """Users' words, with each character that Markdown or HTML could act on written as an entity."""
    return re.sub(r"[^\w ,.+%²-]|(?<!\w)_|_(?!\w)|(?<=www)\.", lambda match: f"&#{ord(match[0])};", str(value))


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = ["| " + " | ".join(map(_text, row)) + " |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def widget_example(model: PreTrainedModel, tokenizer: TokenizersBackend) -> dict[str, Any]:
    """An input for the model's task, with the output that it gives."""
    if type(model).__name__ == "BiMambaForMaskedLM":
        spans = tokenizer(ALU, return_offsets_mapping=True).offset_mapping
        start, end = min(spans[3:-2], key=lambda span: abs(span[1] - span[0] - 5))  # a token of the usual size
        text = ALU[:start] + tokenizer.mask_token + ALU[end:]
        results = FillMaskPipeline(model=model, tokenizer=tokenizer, device=model.device)(text, top_k=3)
    else:
        text = ALU
        results = TextClassificationPipeline(model=model, tokenizer=tokenizer, device=model.device)(text, top_k=5)
    output = [
        {"label": result.get("token_str", result.get("label")), "score": round(result["score"], 4)}
        for result in results
    ]
    return {"example_title": "Alu repeat", "text": text, "output": output}


def _scores(run: dict[str, Any]) -> tuple[str, dict[str, float]]:
    split = final_split(run)
    return split, {name: value for name, value in run.get(split, {}).items() if name not in ("step", "unigram_loss")}


def _metadata(task: str, example: dict[str, Any] | None, run: dict[str, Any]) -> dict[str, Any]:
    metadata: dict[str, Any] = {"license": "apache-2.0", "library_name": "transformers", "pipeline_tag": task}
    metadata["tags"] = ["eccdnamamba", "biology", "genomics", "dna", "custom_code"]
    if run.get("base_model"):
        metadata["base_model"] = run["base_model"]
    if example:
        metadata["widget"] = [example]
    split, scores = _scores(run)
    if scores:
        result = {
            "task": {"type": task},
            "dataset": {"name": f"This run's {split} circles", "type": "private", "split": split},
            "metrics": [{"type": name, "value": round(value, 4)} for name, value in scores.items()],
        }
        metadata["model-index"] = [{"name": "eccDNAMamba", "results": [result]}]
    return metadata


def _results(run: dict[str, Any]) -> list[str]:
    split, scores = _scores(run)
    if not scores:
        return ["No metrics were measured for this model."]
    if "baselines" in run:
        others = {f"boosted trees on {name}": values for name, values in run["baselines"].items()}
        lead = f"On the {split} circles; the weights were chosen on dev. {run['verdict']}"
    else:
        others = {"token frequencies": {"loss": run[split]["unigram_loss"]}}
        lead = "Nats for each hidden token, with 15% of the dev circles' tokens masked singly."
    rows = (
        [name, *(f"{values[key]:.3f}" for key in scores)] for name, values in {"this model": scores, **others}.items()
    )
    return [lead, _table(["", *(METRIC_NAMES[name] for name in scores)], rows)]


def _data(run: dict[str, Any]) -> list[str]:
    if "circles" not in run:
        return ["The training data was not recorded."]
    lines = ["Circles: " + ", ".join(f"{count:,} {name}" for name, count in run["circles"].items()) + "."]
    if "classes" in run:
        lines.append(f"Classes: {', '.join(map(_text, run['classes']))}.")
    return [" ".join([*lines, *shared_warnings(run)])]


def _usage(task: str, text: str, config: Any) -> str:
    notes = [
        ""
        if config.stranded
        else " The package's `embed` and `predict` also read the other strand, and average the two.",
        " They first turn each circle to a standard start, as in training." if config.cut == "unknown" else "",
        " `predict` weights its calls by `class_weights`, so that no class is neglected."
        if config.class_weights
        else "",
    ]
    return f"""```python
from transformers import pipeline

{HERE}
run = pipeline("{task}", model, trust_remote_code=True)
print(run("{text}")[0])
```

`trust_remote_code=True` runs the Python files stored with the model.
The pipeline reads the strand it is given.{"".join(notes)}"""


def _record(run: dict[str, Any], shape: dict[str, Any]) -> list[str]:
    settings = {name: value for name, value in {**shape, **run.get("settings", {})}.items() if value is not None}
    rows = ([name, json.dumps(value).strip('"')] for name, value in settings.items())
    return ["## Data", *_data(run), "## Results", *_results(run), "## Settings", _table(["setting", "value"], rows)]


def _front_matter(metadata: dict[str, Any]) -> str:
    return "---\n" + yaml.safe_dump(metadata, sort_keys=False, width=1000) + "---"


def _foreign_card(model_type: str, run: dict[str, Any]) -> str:
    metadata = _metadata("text-classification", None, run) | {"tags": ["biology", "genomics", "dna"]}
    del metadata["license"]
    lead = "Fine-tuned with `eccdnamamba finetune`, and run with `eccdnamamba predict`. For research use only."
    parts = [
        _front_matter(metadata),
        f"# A {_text(model_type)} model for DNA",
        f"{lead} It has its base model's licence.",
    ]
    return "\n\n".join([*parts, *_record(run, {})]) + "\n"


@torch.no_grad()
def write_card(model: PreTrainedModel, tokenizer: TokenizersBackend, run: dict[str, Any]) -> str:
    """The text of README.md. `run` is what metrics.json holds, and may be empty."""
    if model.config.model_type != BiMambaConfig.model_type:
        return _foreign_card(model.config.model_type, run)
    config, task = model.config, _TASKS.get(type(model).__name__, "feature-extraction")
    example = widget_example(model, tokenizer) if type(model).__name__ in _TASKS else None
    kind = {"fill-mask": "masked language model", "feature-extraction": "encoder"}.get(task, "classifier")
    kind = "regression model" if config.problem_type == "regression" else kind
    shape = {name: getattr(config, name) for name in ("hidden_size", "num_hidden_layers", "topology", "pooling")}
    sections = [
        _front_matter(_metadata(task, example, run)),
        f"# eccDNAMamba {kind}",
        f"A bidirectional Mamba-2 {kind} for circular DNA, of {model.num_parameters():,} parameters. The code is the "
        f"`eccdnamamba` package, an independent implementation of {PAPER}. {run.get('origin', '')}".rstrip(),
        *["## Use", _usage(task, example["text"] if example else ALU, config)],
        *_record(run, shape),
        _LIMITS,
    ]
    return "\n\n".join(sections) + "\n"
