"""Pre-training: span-masked language modelling, with optional auxiliary losses."""

import logging
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..configuration_eccdnamamba import BiMambaConfig
from ..data.corpus import read_sequences, write_tokens
from ..data.splits import split_circles
from ..data.tokens import StrandEncoder
from ..errors import InputError
from ..inference.activations import default_batch_tokens
from ..inference.checkpoint import (
    checksum,
    load_network,
    load_tokenizer,
    require_fitting_tokenizer,
    vocabulary_checksum,
)
from ..io import Output
from ..modeling_eccdnamamba import BiMambaForMaskedLM
from ..options import PretrainOptions
from ..tokenization_eccdnamamba import EccDNATokenizer
from .objectives import MaskedTokens, MaskedTokensWithAuxiliary, Objective
from .objectives.folding import Folding
from .objectives.masked_tokens import masked_token_loss, unigram_log_probabilities
from .objectives.masking import Masker
from .objectives.structure import Speller, Structure, Targets
from .pooler import fit_pooler, sampled
from .run import Run, Splits, Trained
from .spelling import spelled_embeddings
from .steps import Steps
from .trainer import StepTrainer, Validation

log = logging.getLogger(__name__)

_DEV_FRACTION, _DEV_CIRCLES = 0.05, 2000
# Each auxiliary loss, by the option that gives its weight.
_AUXILIARY: dict[str, type[Targets]] = {"structure": Structure, "folding": Folding}


class Pretraining(Run):
    options: PretrainOptions

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        options = self.options
        given = {"topology": options.topology, "hidden_size": options.width, "num_hidden_layers": options.depth}
        changes = {name: value for name, value in given.items() if value} | {"stranded": options.stranded}
        changes["invariant_embeddings"] = True
        self.auxiliary = {kind: weight for name, kind in _AUXILIARY.items() if (weight := getattr(options, name))}
        self.network = None if options.model is None else load_network(self.start, **changes)
        if not isinstance(self.network, BiMambaForMaskedLM | None):
            raise InputError(f"{self.start}: this is not a masked language model, so it cannot be pre-trained further")
        if self.network:
            require_fitting_tokenizer(self.start, tokenizer := load_tokenizer(self.start), self.network.config)
            self.fingerprint = checksum(self.network) + vocabulary_checksum(tokenizer)
        self.wants_pooler = options.pooler
        if self.network and self.network.backbone.pooler:  # training would leave it out of date
            self.network.backbone.pooler, self.wants_pooler = None, True
        try:
            self.config = self.network.config if self.network else BiMambaConfig.from_preset(options.preset, **changes)
        except ValueError as error:
            raise InputError(f"there can be no model of this shape: {error}") from None
        self.circular = self.config.topology != "linear"

    def recipe(self) -> dict[str, Any]:
        return {**super().recipe(), "tokenizer": str(self.options.tokenizer)}

    def read_splits(self, output: Output) -> Splits:
        read = partial(output.read, options=self.options.for_model(self.config))
        if self.options.dev is not None:
            return {"train": read(self.options.source), "dev": read(self.options.dev)}
        circles = list(read(self.options.source))
        fraction = min(_DEV_FRACTION, _DEV_CIRCLES / len(circles))
        return {
            **split_circles(circles, {"train": 1 - fraction, "dev": fraction}, seed=self.options.seed, stratify=False)
        }

    def prepare(self, folder: Path, splits: Splits) -> None:
        options = self.options
        if self.network or options.tokenizer:
            tokenizer = load_tokenizer(options.tokenizer or self.start)
        else:
            log.info("Training the tokenizer")
            sequences = chain.from_iterable(read_sequences(folder / "train.sequences"))
            tokenizer = EccDNATokenizer.train(sequences, options.vocab_size, seed=options.seed)
        tokenizer.save_pretrained(folder / "tokenizer")
        write_tokens(folder, splits, StrandEncoder(tokenizer, options.stranded))

    def train(self, announced: dict[str, Any]) -> Trained:
        options, train, dev = self.options, self.corpus("train"), self.corpus("dev")
        tokenizer = EccDNATokenizer.from_pretrained(self.workspace.folder / "tokenizer")
        masker = Masker(tokenizer.mask_token_id, tokenizer.all_special_ids, len(tokenizer))
        unigram = unigram_log_probabilities(train.token_counts(len(tokenizer)), masker)
        network = self.network or self._new_network(unigram)
        log.info(
            f"Training {network.num_parameters():,} parameters on {len(train):,} circles ({train.tokens:,} tokens)"
        )
        score = partial(
            masked_token_loss,
            network,
            dev.strand(0, np.arange(len(dev))),
            masker,
            unigram,
            self.runtime,
            options.batch_tokens,
        )
        longest_kmer = 4 if self.auxiliary else 3  # 4-mers show stems
        spelled = spelled_embeddings(network, tokenizer, self.network is None, longest_kmer)
        with spelled if options.spelling else nullcontext():
            objective = self._objective(replace(masker, rate=options.mask_rate, mean_span=options.mean_span), tokenizer)
            circles, budget = np.arange(len(train)), default_batch_tokens(network, self.runtime)
            steps = Steps(train, circles, np.ones(len(train)), objective, options, self.runtime, budget)
            validation, muon = Validation(score, len(dev)), options.optimizer == "muon"
            history = StepTrainer(network, steps, self.workspace, validation, muon=muon).run()
        if self.wants_pooler and self.runtime.is_main:
            tokens = options.batch_tokens or self.runtime.inference_tokens
            fit_pooler(network.backbone, sampled(train), Speller(tokenizer, self.circular), self.runtime, tokens)
        metrics = {
            "dev": history[-1],
            "circles": {"train": len(train), "dev": len(dev)},
            "settings": {**options.settings(), "vocab_size": len(tokenizer)},
            "history": history,
        }
        summary = "dev loss {loss:.3f} nats per token, against {unigram_loss:.3f} for unigrams".format(**history[-1])
        return Trained(network, tokenizer, metrics, summary)

    def _new_network(self, unigram: np.ndarray) -> BiMambaForMaskedLM:
        self.config.vocab_size = len(unigram)
        network = BiMambaForMaskedLM(self.config)
        network.lm_head.bias.data = torch.from_numpy(unigram - unigram.mean()).float()  # start as the unigram model
        return network

    def _objective(self, masker: Masker, tokenizer: EccDNATokenizer) -> Objective:
        if not self.auxiliary:
            return MaskedTokens(masker)
        weights = {kind(tokenizer, self.circular): weight for kind, weight in self.auxiliary.items()}
        corpus, width = self.corpus("train"), self.config.hidden_size
        return MaskedTokensWithAuxiliary(masker, weights, corpus, width, self.options.ramp)
