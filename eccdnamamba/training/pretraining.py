"""`pretrain`: span-masked language modelling. The defaults are the paper's."""

import logging
from contextlib import nullcontext
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import set_seed

from ..configuration_eccdnamamba import PRESETS, BiMambaConfig
from ..data.augmentation import Augmenter, token_halves
from ..data.batching import join, pack, token_batches
from ..data.corpus import Corpus, read_sequences, write_sequences, write_tokens
from ..data.folding import Folding
from ..data.masking import IGNORED, Masker
from ..data.splits import split_circles
from ..data.structure import Structure, Targets
from ..data.tokens import StrandEncoder
from ..errors import InputError, require_positive, require_seed
from ..hub.card import hub_id
from ..io import SkipLog, read_circles
from ..io.options import PRETRAINING_MAX_LENGTH, StrPath, for_model
from ..loading import load_model, load_tokenizer
from ..modeling_eccdnamamba import BiMambaForMaskedLM
from ..runtime import Runtime
from ..tokenization_eccdnamamba import EccDNATokenizer
from .activations import default_batch_tokens
from .objectives import MaskedSpans, SpansAndStructure, split_like
from .spelling import spelled_embeddings
from .steps import Rows, Steps, require_dropout
from .trainer import StepTrainer
from .workspace import Workspace

log = logging.getLogger(__name__)

_DEV_FRACTION, _DEV_CIRCLES = 0.05, 2000


def pretrain(
    source: Any,
    output: StrPath,
    *,
    dev: Any = None,
    preset: str | None = None,
    width: int | None = None,
    depth: int | None = None,
    model: StrPath | None = None,
    tokenizer: StrPath | None = None,
    vocab_size: int = 4096,
    topology: str | None = None,
    spelling: bool = True,
    stranded: bool = False,
    rotate: bool = False,
    bpe_dropout: float = 0.0,
    mask_rate: float = 0.15,
    mean_span: float = 3.0,
    structure: float | None = None,
    folding: float | None = None,
    epochs: float = 3,
    max_steps: int | None = None,
    batch_size: int = 144,
    learning_rate: float = 5e-4,
    max_length: int = PRETRAINING_MAX_LENGTH,
    seed: int = 0,
    resume: bool = False,
    push_to_hub: str | None = None,
    public: bool = False,
    save_steps: int | None = None,
    batch_tokens: int | None = None,
    device: str | None = None,
    dtype: str | None = None,
    **read_options: Any,
) -> dict[str, Any]:
    """Train a masked language model, write it to `output` with its tokenizer, and return its metrics.

    It starts from `model`, or else from a new `preset` (`small`) and from `tokenizer` or a newly trained one. Circles
    over `max_length` bases are left out and listed. With `structure`, the model also learns each circle's hairpins and
    composition, at that weight beside the masked tokens; with `folding`, its free energy, at that weight. An unfinished
    run of the same call is resumed.
    """
    require_seed(seed)
    require_positive(epochs=epochs, max_steps=max_steps, batch_size=batch_size, learning_rate=learning_rate)
    require_positive(save_steps=save_steps, batch_tokens=batch_tokens, mask_rate=mask_rate, width=width, depth=depth)
    require_positive(structure=structure, folding=folding)
    require_dropout(bpe_dropout)
    if mask_rate >= 1 or not 1 <= mean_span < 1e6 or vocab_size < 9:
        raise InputError("--mask-rate must be under 1, --mean-span at least 1, and --vocab-size at least 9")
    if model and (preset or width or depth or tokenizer):
        raise InputError(
            "--model has its own shape and tokenizer; leave out --preset, --width, --depth and --tokenizer"
        )
    if preset not in (None, *PRESETS):
        raise InputError(f"--preset must be one of {', '.join(PRESETS)}, not {preset!r}")
    runtime, workspace = Runtime.choose(device, dtype), Workspace(output, model, push_to_hub, public)
    given = {"topology": topology, "hidden_size": width, "num_hidden_layers": depth, "stranded": stranded}
    changes = {name: value for name, value in given.items() if value is not None}
    network = load_model(BiMambaForMaskedLM, model, **changes) if model else None
    try:
        config = network.config if network else BiMambaConfig.from_preset(preset or "small", **changes)
    except ValueError as error:
        raise InputError(f"there can be no model of this shape: {error}") from None
    settings = {
        **{"preset": None if model else preset or "small", **changes, "vocab_size": vocab_size},
        **{"rotate": rotate, "bpe_dropout": bpe_dropout, "structure": structure, "folding": folding},
        **{"spelling": spelling, "mask_rate": mask_rate, "mean_span": mean_span, "max_length": max_length},
        **{"max_steps": max_steps, "batch_size": batch_size, "learning_rate": learning_rate},
        **{"epochs": None if max_steps else epochs, "seed": seed},
    }
    if runtime.is_main:
        with workspace.preparing(resume) as staging:
            options = for_model(config.topology, {"max_length": max_length, **read_options})
            digests = _write_corpus(staging, source, dev, output, seed, options)
            recipe = {**settings, "data": digests, "model": str(model), "tokenizer": str(tokenizer)}
            if not workspace.continues(staging, recipe):
                _tokenize(staging, tokenizer or model, vocab_size, stranded, seed)
    runtime.wait()

    bpe = EccDNATokenizer.from_pretrained(workspace.folder / "tokenizer")
    train, held_out = (Corpus(workspace.folder / f"{name}.tokens") for name in ("train", "dev"))
    masker = Masker(bpe.mask_token_id, bpe.all_special_ids, len(bpe), mask_rate, mean_span)
    unigram = unigram_log_probabilities(train.token_counts(len(bpe)), masker)
    set_seed(seed)
    if network is None:
        config.vocab_size = len(bpe)
        network = BiMambaForMaskedLM(config)
        network.lm_head.bias.data = torch.from_numpy(unigram - unigram.mean()).float()  # start as the unigram model
    log.info(f"Training {network.num_parameters():,} parameters on {len(train):,} circles ({train.tokens:,} tokens)")

    budget = batch_tokens or default_batch_tokens(network, runtime)
    augment = Augmenter(token_halves(bpe), bpe_dropout, rotate) if bpe_dropout or rotate else None
    tokens, circular = bpe.convert_ids_to_tokens(list(range(len(bpe)))), config.topology != "linear"
    wanted: list[tuple[type[Targets], float | None]] = [(Structure, structure), (Folding, folding)]
    lessons = {kind(tokens, bpe.cls_token_id, bpe.mask_token_id, circular): weight for kind, weight in wanted if weight}
    objective = SpansAndStructure(masker, lessons, train) if lessons else MaskedSpans(masker)
    steps = Steps(train, objective, runtime, batch_size, budget, seed, epochs, max_steps, augment)
    score = partial(masked_token_loss, network, held_out.strand(0), bpe, unigram, runtime)
    spelled = spelled_embeddings(network, bpe, new=not model, longest_kmer=4 if lessons else 3)  # 4-mers show stems
    with spelled if spelling else nullcontext(), objective.teaching(network):
        history = StepTrainer(
            network,
            steps,
            workspace,
            learning_rate=learning_rate,
            score=score,
            dev_circles=len(held_out),
            save_steps=save_steps,
        ).run()
    settings["vocab_size"] = len(bpe)
    sizes = {"train": len(train), "dev": len(held_out)}
    metrics = {
        "dev": history[-1],
        "circles": sizes,
        "base_model": hub_id(model),
        "settings": settings,
        "history": history,
    }
    runtime.wait()
    if runtime.is_main:
        workspace.finish(network, bpe, metrics)
        loss, baseline = history[-1]["loss"], history[-1]["unigram_loss"]
        log.info(f"Wrote the model to {output}; dev loss {loss:.3f} nats a token, against {baseline:.3f} for unigrams")
        workspace.publish()
    return metrics


def _write_corpus(
    folder: Path, source: Any, dev: Any, output: StrPath, seed: int, options: dict[str, Any]
) -> list[str]:
    with SkipLog(output) as skipped:
        splits: dict[str, Any] = {"train": read_circles(source, skipped=skipped, **options)}
        if dev is None:
            circles = list(splits["train"])
            fraction = min(_DEV_FRACTION, _DEV_CIRCLES / len(circles))
            splits = split_circles(circles, {"train": 1 - fraction, "dev": fraction}, seed=seed, stratify=False)
        else:
            splits["dev"] = read_circles(dev, skipped=skipped, **options)
        return [write_sequences(folder / f"{name}.sequences", circles) for name, circles in splits.items()]


def _tokenize(folder: Path, source: StrPath | None, vocab_size: int, stranded: bool, seed: int) -> None:
    if source:
        tokenizer = load_tokenizer(source)
    else:
        log.info("Training the tokenizer")
        sequences = chain.from_iterable(read_sequences(folder / "train.sequences"))
        tokenizer = EccDNATokenizer.train(sequences, vocab_size, seed=seed)
    tokenizer.save_pretrained(folder / "tokenizer")
    encoder = StrandEncoder(tokenizer, stranded)
    for name in ("train", "dev"):
        write_tokens(folder / f"{name}.tokens", read_sequences(folder / f"{name}.sequences"), encoder)


def unigram_log_probabilities(counts: np.ndarray, masker: Masker) -> np.ndarray:
    """Token frequencies with one added to each count, and special tokens counted as never seen."""
    smoothed = counts + 1.0
    smoothed[list(masker.special_ids)] = 1
    return np.log(smoothed / smoothed.sum())


@torch.no_grad()
def masked_token_loss(
    model: BiMambaForMaskedLM, rows: Rows, tokenizer: EccDNATokenizer, unigram: np.ndarray, runtime: Runtime
) -> dict[str, float]:
    """Nats for each hidden token, from the model and from token frequencies, with the same 15% hidden every time."""
    masker = Masker(tokenizer.mask_token_id, tokenizer.all_special_ids, len(tokenizer))
    hidden, answers = masker.single_tokens(np.concatenate(rows, dtype=np.int64), np.random.default_rng(0))
    inputs, labels = split_like(rows, hidden), split_like(rows, answers)
    nats = torch.zeros(())
    for batch in token_batches(inputs, runtime.inference_tokens, runtime.rank, runtime.world_size):
        arguments = {**pack([inputs[i] for i in batch]), "labels": join([labels[i] for i in batch])}
        with runtime.autocast():
            arguments = {name: tensor.to(runtime.device) for name, tensor in arguments.items()}
            nats += model(**arguments, sparse_prediction=True, num_items_in_batch=1).loss.cpu()
    answers = answers[answers != IGNORED]
    if not len(answers):
        raise InputError("the dev set is too short to hide any token; give a larger --dev")
    return {"loss": float(runtime.total(nats)) / len(answers), "unigram_loss": float(-unigram[answers].mean())}
