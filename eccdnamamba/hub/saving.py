"""A model's folder, complete and ready for the Hub."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from transformers import PreTrainedModel, TokenizersBackend

from ..configuration_eccdnamamba import CHECKSUM_KEY, BiMambaConfig
from ..inference.checkpoint import BUNDLED, checksum, quiet
from ..modeling_eccdnamamba import BiMambaForMaskedLM, BiMambaForSequenceClassification
from ..pipelines_eccdnamamba import ClassificationPipeline, MaskPipeline
from ..reports.card import ALU, external_card, model_card
from .files import HANDLER_FILE


def save_weights(folder: Path, network: PreTrainedModel, tokenizer: TokenizersBackend) -> None:
    with quiet():
        network.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
    config = folder / "config.json"
    for path in folder.glob("*.safetensors"):
        shutil.copymode(config, path)  # it is written for its owner alone
    if network.config.model_type == BiMambaConfig.model_type:  # another config class would carry a stale checksum on
        stated = json.loads(config.read_bytes()) | {CHECKSUM_KEY: checksum(network)}
        config.write_text(json.dumps(stated, indent=2, sort_keys=True) + "\n")


def save_model(
    folder: Path,
    network: PreTrainedModel,
    tokenizer: TokenizersBackend,
    run: dict[str, Any],
    samples: Sequence[dict[str, Any]] = (),
) -> None:
    """The weights and tokenizer, with the card, metrics and report that `run` gives."""
    save_weights(folder, network, tokenizer)
    (folder / "metrics.json").write_text(json.dumps(run, indent=2) + "\n")
    (folder / "README.md").write_text(card_of(network, tokenizer, run), encoding="utf-8")
    if "verdict" in run:
        from ..reports.score_report import score_report  # matplotlib is slow to import

        (folder / "report.html").write_text(score_report(run, samples), encoding="utf-8")
    if network.config.model_type == BiMambaConfig.model_type:
        shutil.copyfile(BUNDLED / HANDLER_FILE, folder / HANDLER_FILE)


def card_of(network: PreTrainedModel, tokenizer: TokenizersBackend, run: dict[str, Any]) -> str:
    if network.config.model_type != BiMambaConfig.model_type:
        return external_card(network.config.model_type, run)
    return model_card(network.config.to_dict(), network.num_parameters(), widget_example(network, tokenizer), run)


@torch.no_grad()
def widget_example(network: PreTrainedModel, tokenizer: TokenizersBackend) -> dict[str, Any] | None:
    """An input for the model's task, with the output that it gives."""
    parts = {"model": network.eval(), "tokenizer": tokenizer, "device": network.device}
    with quiet():
        if isinstance(network, BiMambaForMaskedLM):
            spans = tokenizer(ALU, return_offsets_mapping=True).offset_mapping
            start, end = min(spans[3:-2], key=lambda span: abs(span[1] - span[0] - 5))  # a token of the usual size
            text = ALU[:start] + tokenizer.mask_token + ALU[end:]
            results = MaskPipeline(**parts)(text, top_k=3)
        elif isinstance(network, BiMambaForSequenceClassification):
            results = ClassificationPipeline(**parts)(text := ALU, top_k=5)
        else:
            return None
    if "reason" in results[0]:  # the example is outside the training range
        return None
    output = [{"label": one.get("token_str", one.get("label")), "score": round(one["score"], 4)} for one in results]
    return {"example_title": "Alu repeat", "text": text, "output": output}
