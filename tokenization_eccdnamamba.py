"""Byte-pair encoding of DNA."""

import heapq
import random
import re
import string
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers
from transformers import BatchEncoding, TokenizersBackend

SPECIAL_TOKENS = {"pad_token": "[PAD]", "cls_token": "[CLS]", "unk_token": "[UNK]", "mask_token": "[MASK]"}

_WHITE_SPACE = r" \t\r\n\f\v"
_AMBIGUOUS = "RYSWKMBDHV"
_READ_AS = {"A": "a", "C": "c", "G": "g", "T": "tUu", "N": "n" + _AMBIGUOUS + _AMBIGUOUS.lower()}
_DNA = f"[{''.join(_READ_AS)}{''.join(_READ_AS.values())}{_WHITE_SPACE}]+"
# The normalizer as a table for `str.translate`, which is quicker but keeps neither offsets nor special tokens.
NORMAL_LETTERS = str.maketrans(
    {letter: base for base, letters in _READ_AS.items() for letter in letters} | dict.fromkeys(string.whitespace, "")
)

# Training costs the corpus's size times the length of its words, so it reads short pieces.
_PIECE_BASES = 1000
_MAX_TOKEN_BASES = 32


def _normalizer() -> normalizers.Normalizer:
    steps = [normalizers.Replace(Regex(f"[{letters}]"), base) for base, letters in _READ_AS.items()]
    return normalizers.Sequence([normalizers.Replace(Regex(f"[{_WHITE_SPACE}]+"), ""), *steps])


def _require_dna(text: Any, special_tokens: Iterable[str]) -> None:
    """Refuse the first character that is not DNA in a string, or in nested lists of strings."""
    if isinstance(text, list | tuple):
        for item in text:
            _require_dna(item, special_tokens)
    elif isinstance(text, str):
        valid = re.match("(?:" + "|".join([_DNA, *map(re.escape, special_tokens)]) + ")*", text)
        if valid and valid.end() < len(text):
            raise ValueError(
                f"{text[valid.end()]!r} at position {valid.end() + 1} is not a DNA base; "
                "expected A, C, G, T or an IUPAC code"
            )


def plain_dna(text: str) -> str:
    """Upper-case DNA, without white space and with U as T. Any other character raises a `ValueError`."""
    _require_dna(text, ())
    return "".join(text.split()).upper().replace("U", "T")


def _is_pair(item: Any, is_split_into_words: bool) -> bool:
    """Whether an item of a batch is two texts."""
    if not isinstance(item, list | tuple) or not item:
        return False
    return isinstance(item[0], list | tuple) or not is_split_into_words


def _pieces(sequences: Iterable[str]) -> Iterator[str]:
    for sequence in sequences:
        _require_dna(sequence, ())
        for start in range(0, len(sequence), _PIECE_BASES):
            yield sequence[start : start + _PIECE_BASES]


def _sample(pieces: Iterable[str], max_bases: int, seed: int) -> list[str]:
    """A uniform sample of at most `max_bases`, in one pass: the pieces with the highest random keys."""
    rng = random.Random(seed)
    heap: list[tuple[float, str]] = []
    bases = 0
    for piece in pieces:
        heapq.heappush(heap, (rng.random(), piece))
        bases += len(piece)
        while bases > max_bases and len(heap) > 1:
            bases -= len(heapq.heappop(heap)[1])
    return [piece for _, piece in heap]


class EccDNATokenizer(TokenizersBackend):
    """BPE over A, C, G and T, with `[CLS]` in front.

    Case and white space are ignored, U reads as T, and each IUPAC ambiguity code becomes one `N` token. Any other
    character raises a `ValueError`, as does a text pair. `return_offsets_mapping=True` gives each token's span in the
    text as given.
    """

    # This class must not define `__init__`: with one, transformers drops the merges on loading.
    model_input_names = ["input_ids", "attention_mask"]  # noqa: RUF012

    @classmethod
    def train(
        cls, sequences: Iterable[str], vocab_size: int = 4096, *, max_bases: int = 8_000_000, seed: int = 0
    ) -> "EccDNATokenizer":
        """Learn merges from a sample of at most `max_bases`, which bounds memory (about 65 bytes a base).

        A corpus too small to hold `vocab_size` distinct tokens gives a smaller vocabulary.
        """
        smallest = len(SPECIAL_TOKENS) + len(_READ_AS)
        if vocab_size < smallest:
            raise ValueError(f"vocab_size must be at least {smallest}, not {vocab_size}")
        sample = _sample(_pieces(sequences), max_bases, seed)
        if not sample:
            raise ValueError("there is no sequence to train the tokenizer on")
        backend = Tokenizer(models.BPE(unk_token=SPECIAL_TOKENS["unk_token"]))
        backend.normalizer = _normalizer()
        # No merge holds an N, as training never sees one beside another letter.
        backend.pre_tokenizer = pre_tokenizers.Split("N", behavior="removed")
        trainer = trainers.BpeTrainer(
            vocab_size=vocab_size,
            special_tokens=list(SPECIAL_TOKENS.values()),
            initial_alphabet=list(_READ_AS),
            max_token_length=_MAX_TOKEN_BASES,
            show_progress=False,
        )
        backend.train_from_iterator(sample, trainer)
        backend.pre_tokenizer = None
        return cls.from_backend(backend)

    @classmethod
    def from_backend(cls, backend: Tokenizer) -> "EccDNATokenizer":
        """Give a BPE vocabulary this class's handling of letters, and its `[CLS]`."""
        backend.normalizer = _normalizer()
        backend.decoder = decoders.Fuse()
        backend.no_truncation()
        backend.no_padding()
        cls_token = SPECIAL_TOKENS["cls_token"]
        backend.post_processor = processors.TemplateProcessing(
            single=f"{cls_token} $A", special_tokens=[(cls_token, backend.token_to_id(cls_token))]
        )
        return cls(tokenizer_object=backend, **SPECIAL_TOKENS)

    def train_new_from_iterator(
        self, text_iterator: Iterable[str | list[str]], vocab_size: int, length: int | None = None, **kwargs: Any
    ) -> "EccDNATokenizer":
        """transformers' name for `train`; it takes sequences, or batches of them."""
        batches = ([item] if isinstance(item, str) else item for item in text_iterator)
        return self.train(chain.from_iterable(batches), vocab_size, **kwargs)

    def _encode_plus(self, text: Any, text_pair: Any = None, *args: Any, **kwargs: Any) -> BatchEncoding:
        batch, in_words = text if isinstance(text, list | tuple) else (), kwargs.get("is_split_into_words", False)
        if text_pair is not None or any(_is_pair(item, in_words) for item in batch):
            raise ValueError("this model reads one circle at a time, not a text pair; give several as a flat list")
        _require_dna(text, self.get_added_vocab())
        return super()._encode_plus(text, text_pair, *args, **kwargs)


EccDNATokenizer.register_for_auto_class()
