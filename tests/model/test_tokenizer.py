import random

import pytest
from support import ROOT, random_dna

from eccdnamamba import EccDNATokenizer
from eccdnamamba.data.tokens import StrandEncoder
from eccdnamamba.tokenization_eccdnamamba import _pieces, _sample


@pytest.fixture(scope="module")
def tokenizer():
    return EccDNATokenizer.from_pretrained(ROOT)


def test_the_bundled_vocabulary(tokenizer):
    assert len(tokenizer) == 4096
    assert tokenizer.convert_ids_to_tokens([0, 1, 2, 3]) == ["[PAD]", "[CLS]", "[UNK]", "[MASK]"]
    assert len(tokenizer(random_dna(random.Random(0), 5000)).input_ids) < 1250


@pytest.mark.parametrize("seed", range(10))
def test_untidy_text_gives_the_same_tokens_and_true_offsets(tokenizer, seed):
    rng = random.Random(seed)
    clean = "".join(rng.choices("ACGTN", [9, 9, 9, 9, 1], k=300))
    spellings = {"A": "Aa", "C": "Cc", "G": "Gg", "T": "TtUu", "N": "NnRYSWKMBDHVryswkmbdhv"}
    letters = [rng.choice(spellings[base]) + rng.choice(["", "", "", "", "\n", "\r\n", " "]) for base in clean]
    text, base_at = "".join(letters), "".join(base.ljust(len(s)) for base, s in zip(clean, letters, strict=True))
    encoding = tokenizer(text, return_offsets_mapping=True)
    assert encoding.input_ids == tokenizer(clean).input_ids
    assert encoding.input_ids[0] == tokenizer.cls_token_id
    assert tokenizer.decode(encoding.input_ids, skip_special_tokens=True) == clean
    assert [base_at[a:b].replace(" ", "") for a, b in encoding.offset_mapping[1:]] == encoding.tokens()[1:]


@pytest.mark.parametrize("character", ["X", "E", "-", "7", "é", "[", "*"])
def test_other_characters_are_refused_by_name(tokenizer, character):
    for call in (tokenizer, tokenizer.encode, tokenizer.tokenize, lambda text: tokenizer(["ACGT", text])):
        with pytest.raises(ValueError, match="position 11") as refusal:
            call(f"AC[MASK]GT{character}A")
        assert repr(character) in str(refusal.value)


def test_training_saving_and_loading(tmp_path):
    rng = random.Random(0)
    corpus = [random_dna(rng, 500).lower() + "N" * 50 + "A" * 200 for _ in range(20)]
    trained = EccDNATokenizer.train(iter(corpus), vocab_size=200)
    assert len(trained) == 200
    assert [token for token in trained.get_vocab() if "N" in token and "[" not in token] == ["N"]
    trained.save_pretrained(tmp_path)
    assert EccDNATokenizer.from_pretrained(tmp_path)(corpus).input_ids == trained(corpus).input_ids
    assert trained.train_new_from_iterator([corpus[:10], corpus[10:]], 200).get_vocab() == trained.get_vocab()


def test_the_training_sample_is_bounded_and_drawn_from_the_whole_corpus():
    sample = _sample(_pieces(base * 1_000_000 for base in "ACGT"), 400_000, seed=0)
    assert sum(map(len, sample)) == 400_000
    assert all(70 < sum(piece[0] == base for piece in sample) < 130 for base in "ACGT")


def test_truncation_left_on_a_tokenizer_cuts_no_circle():
    tokenizer, sequence = EccDNATokenizer.from_pretrained(ROOT), random_dna(random.Random(0), 500)
    whole = tokenizer(sequence).input_ids
    tokenizer(sequence, truncation=True, max_length=8)
    assert StrandEncoder(tokenizer, stranded=True)([sequence])[0][0].tolist() == whole


def test_a_text_pair_is_refused_in_every_form(tokenizer):
    for arguments in (("AC", "GT"), (["AC"], ["GT"]), ([("AC", "GT")],), (["AC", ["AC", "GT"]],)):
        with pytest.raises(ValueError, match="not a text pair"):
            tokenizer(*arguments)
    with pytest.raises(ValueError, match="not a text pair"):
        tokenizer([(["AC"], ["GT"])], is_split_into_words=True)
    assert tokenizer([["A", "C"]], is_split_into_words=True).tokens() == ["[CLS]", "A", "C"]


def test_the_packages_encoder_gives_the_tokenizers_ids(tokenizer):
    rng = random.Random(0)
    texts = ["".join(rng.choices("ACGT" * 9 + "NRYKMSWBDHVacgtnu \n", k=length)) for length in (1, 50, 5000)]
    (rows,) = StrandEncoder(tokenizer, stranded=True)(texts)
    assert [row.tolist() for row in rows] == tokenizer(texts).input_ids
