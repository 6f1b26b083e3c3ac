import csv
import json
import random
import shutil

import numpy as np
import pytest
import torch
from support import ROOT, random_dna, run_python

import eccdnamamba
from eccdnamamba import BiMambaForSequenceClassification, BiMambaModel, Circle, EccDNATokenizer
from eccdnamamba.cli import main
from eccdnamamba.io import reverse_complement

RNG = random.Random(0)
SEQUENCES = [random_dna(RNG, length) for length in (300, 1, 12_000, 45, 700)]


@pytest.mark.slow
def test_the_examples_embed_whole(tmp_path, capsys):
    assert main(["embed", str(ROOT / "examples"), "-o", str(tmp_path / "out.npz")]) == 0
    circles, saved = list(eccdnamamba.read_circles(ROOT / "examples")), np.load(tmp_path / "out.npz")
    assert f"Wrote {len(circles)} embeddings" in capsys.readouterr().err
    assert saved["ids"].tolist() == [circle.id for circle in circles]
    index, longest = max(enumerate(circles), key=lambda pair: len(pair[1].sequence))
    assert len(longest.sequence) > 200_000
    middle = len(longest.sequence) // 2
    changed = longest.sequence[:middle] + "A" * 2000 + longest.sequence[middle + 2000 :]
    assert np.abs(eccdnamamba.embed(changed).embeddings[0] - saved["embeddings"][index]).max() > 1e-3


def test_an_embedding_is_the_mean_of_both_strands_whatever_the_batching(tiny_model, monkeypatch):
    model, tokenizer = BiMambaModel.from_pretrained(tiny_model), EccDNATokenizer.from_pretrained(tiny_model)
    with torch.no_grad():
        pairs = [tokenizer([s, reverse_complement(s)], padding=True, return_tensors="pt") for s in SEQUENCES]
        expected = np.stack([model(**pair).pooler_output.mean(0) for pair in pairs])
    vectors = eccdnamamba.embed(SEQUENCES, model=tiny_model, cut="known").embeddings
    np.testing.assert_allclose(vectors, expected, atol=1e-5)
    monkeypatch.setattr("eccdnamamba.data.tokens.WINDOW_CIRCLES", 2)
    circles = [Circle("same", sequence.lower()) for sequence in SEQUENCES]
    ids, vectors = eccdnamamba.embed(circles, model=tiny_model, cut="known", batch_tokens=50)
    assert ids == ["same"] * 5
    np.testing.assert_allclose(vectors, expected, atol=1e-5)


def test_embed_reads_no_further_than_the_window_it_is_writing(tiny_model, tmp_path, monkeypatch):
    monkeypatch.setattr("eccdnamamba.data.tokens.WINDOW_CIRCLES", 4)
    read, read_when_written = [], []

    def source():
        for index in range(20):
            read.append(index)
            yield Circle(str(index), SEQUENCES[0])

    def write(path, batches, provenance):
        path.touch()
        read_when_written.extend(len(read) for _ in batches)
        return len(read)

    monkeypatch.setattr("eccdnamamba.commands.embed.write_embeddings", write)
    eccdnamamba.embed(source(), tmp_path / "out.npz", model=tiny_model)
    assert read_when_written == [4, 8, 12, 16, 20]


def test_predict_writes_the_models_probabilities(tiny_classifier, tmp_path):
    (tmp_path / "in.fa").write_text("".join(f">={i}+1\n{sequence}\n" for i, sequence in enumerate(SEQUENCES)))
    assert (
        main(
            [
                "predict",
                str(tmp_path / "in.fa"),
                "--model",
                str(tiny_classifier),
                "--force",
                "-o",
                str(tmp_path / "o.tsv"),
            ]
        )
        == 0
    )
    rows = list(csv.DictReader((tmp_path / "o.tsv").read_text().splitlines(), delimiter="\t"))
    assert list(rows[0]) == ["id", "length", "label", "p_cancer", "p_healthy", "sample", "location", "reason"]
    model = BiMambaForSequenceClassification.from_pretrained(tiny_classifier)
    tokenizer = EccDNATokenizer.from_pretrained(tiny_classifier)
    for index, (row, sequence) in enumerate(zip(rows, SEQUENCES, strict=True)):
        inputs = tokenizer([sequence, reverse_complement(sequence)], padding=True, return_tensors="pt")
        cancer = model(**inputs).logits.mean(0).softmax(0)[0].item()
        assert (row["id"], int(row["length"])) == (f"'={index}+1", len(sequence))
        assert float(row["p_cancer"]) == pytest.approx(cancer, abs=1e-5)
        assert row["label"] == ("cancer" if cancer > 0.5 else "healthy")


def test_coordinates_embed_as_their_sequence_and_long_circles_are_listed(tiny_model, tmp_path):
    (tmp_path / "genome.fa").write_text(f">chr1\n{SEQUENCES[2]}\n")
    (tmp_path / "calls.bed").write_text("chr1\t10\t310\nchr1\t0\t9000\nchr1\t500\t700\n")
    options = {"genome": tmp_path / "genome.fa", "max_length": 5000, "model": tiny_model}
    eccdnamamba.embed(tmp_path / "calls.bed", tmp_path / "out.npz", **options)
    expected = eccdnamamba.embed([SEQUENCES[2][10:310], SEQUENCES[2][500:700]], model=tiny_model).embeddings
    np.testing.assert_allclose(np.load(tmp_path / "out.npz")["embeddings"], expected, atol=1e-6)
    assert "over the length limit" in (tmp_path / "out.npz.skipped.tsv").read_text()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("embed bad.fa", "bad.fa, line 3"),
        ("embed absent.fa", "absent.fa"),
        ("embed good.fa --model absent", "absent: no such folder"),
        ("embed good.fa --model .", "no config.json"),
        ("embed good.fa --model cut", "cut: the model cannot be loaded"),
        ("embed good.fa --model deeper", "weights do not fit"),
        ("embed good.fa --model shallower", "config.json has no place for"),
        ("embed good.fa --model bert", "not an eccDNAMamba model"),
        ("embed good.fa --device cuda:99", "no such device"),
        ("embed good.fa --device quantum", "not a device"),
        ("embed good.fa --batch-tokens 0", "--batch-tokens must be above 0"),
        ("predict good.fa --model cut/../plain", "not a classifier"),
    ],
)
def test_bad_input_gets_one_line_and_keeps_the_earlier_output(
    tiny_model, tmp_path, monkeypatch, capsys, arguments, cause
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "good.fa").write_text(">a\nACGT\n")
    (tmp_path / "bad.fa").write_text(">a\nACGT\n>b\nAC!GT\n")
    (tmp_path / "out.tsv").write_text("earlier")
    config = json.loads((tiny_model / "config.json").read_text())
    for name, change in {
        "plain": {},
        "cut": {},
        "deeper": {"num_hidden_layers": 3},
        "shallower": {"num_hidden_layers": 1},
        "bert": {"model_type": "bert", "architectures": ["BertModel"]},
    }.items():
        shutil.copytree(tiny_model, name)
        (tmp_path / name / "config.json").write_text(json.dumps(config | change))
    (tmp_path / "cut/model.safetensors").write_bytes((tiny_model / "model.safetensors").read_bytes()[:9000])
    before = sorted(tmp_path.iterdir())
    assert main([*arguments.split(), "-o", "out.tsv"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert sorted(tmp_path.iterdir()) == before and (tmp_path / "out.tsv").read_text() == "earlier"


def test_help_imports_nothing_heavy():
    imports = run_python("-X", "importtime", "-m", "eccdnamamba", "--help").stderr
    assert not {"torch", "numpy", "transformers", "pyarrow"} & {
        line.split("|")[-1].strip() for line in imports.splitlines()
    }


@pytest.mark.parametrize("topology", ["ring", "linear"])
@pytest.mark.slow
def test_only_a_linear_model_takes_what_is_marked_as_linear(tmp_path, labelled_table, topology):
    header, *rows = labelled_table.read_text().splitlines()
    marked = [f"{header}\tshape", *(f"{row}\t{'linear' if n < 10 else 'circular'}" for n, row in enumerate(rows))]
    (source := tmp_path / "marked.tsv").write_text("\n".join(marked) + "\n")
    expected, base, classifier = 160 if topology == "linear" else 150, tmp_path / "base", tmp_path / "classifier"
    runs = [eccdnamamba.pretrain(source, base, preset="tiny", vocab_size=64, max_steps=1, topology=topology)]
    runs.append(eccdnamamba.finetune(source, classifier, model=base, max_steps=1))
    assert [sum(run["circles"].values()) for run in runs] == [expected] * 2
    assert len(eccdnamamba.embed(source, model=base).ids) == expected
    assert len(eccdnamamba.predict(source, model=classifier, keep_linear=True)) == 160
