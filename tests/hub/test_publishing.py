import json
import runpy
import shutil

import pytest
from huggingface_hub import ModelCard, constants
from loopback_hub import Hub
from markdown_it import MarkdownIt
from support import ROOT, code_blocks, run_python

import eccdnamamba
from eccdnamamba import BiMambaModel, EccDNATokenizer, InputError
from eccdnamamba.cli import main

pytestmark = pytest.mark.slow

WITHOUT_US = "import sys; sys.modules.update(dict.fromkeys(['eccdnamamba', 'numba', 'mamba_ssm']))\n"
STOCK_FINE_TUNING = """
import transformers as tf
tokenizer = tf.AutoTokenizer.from_pretrained("lab/base", trust_remote_code=True)
names = {0: "AT", 1: "GC"}
model = tf.AutoModelForSequenceClassification.from_pretrained("lab/base", trust_remote_code=True, id2label=names)
data = [{**tokenizer(("ATTTAA", "GCCGGC")[i % 2] * (3 + i)), "label": i % 2} for i in range(16)]
arguments = tf.TrainingArguments("scratch", num_train_epochs=8, learning_rate=5e-3, save_strategy="no")
tf.Trainer(model, arguments, train_dataset=data, processing_class=tokenizer).train()
model.push_to_hub("lab/stock")
tokenizer.push_to_hub("lab/stock")
"""


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """A Hub on this machine, for this process and its children."""
    server = Hub()
    settings = {"HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path / "home"), "HF_TOKEN": "write-token"}
    settings["HF_HUB_ETAG_TIMEOUT"] = "60"  # whatever the machine has set for the real Hub
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 60)
    for name, value in {**settings, "HF_HUB_OFFLINE": "0", "HF_HUB_DISABLE_XET": "1"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(constants, "ENDPOINT", server.url)
    monkeypatch.setattr(
        constants, "HUGGINGFACE_CO_URL_TEMPLATE", server.url + "/{repo_id}/resolve/{revision}/{filename}"
    )
    monkeypatch.setattr("huggingface_hub.hf_api.api.endpoint", server.url)  # these two clients outlive a test
    monkeypatch.setattr("transformers.utils.hub._hf_api", None, raising=False)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "no-token"))
    yield server
    server.shutdown()
    server.server_close()


def test_pretrain_push_finetune_push_and_classify(hub, tmp_path, labelled_table):
    options = {"preset": "tiny", "vocab_size": 64, "max_steps": 2}
    eccdnamamba.pretrain(labelled_table, tmp_path / "base", push_to_hub="base", **options)
    training = ["--train", labelled_table, "--model", "lab/base", "--max-steps", 24, "--learning-rate", 5e-3]
    run_python(
        ROOT / "train_classify.py", *training, "-o", tmp_path / "tuned", "--push-to-hub", "lab/tuned", "--public"
    )
    assert [(repo["private"], repo["commits"]) for repo in hub.repos.values()] == [(True, 1), (False, 1)]

    cards = [repo["files"]["README.md"].decode() for repo in hub.repos.values()]
    assert ModelCard(cards[1]).data.base_model == "lab/base"
    user = f"""{WITHOUT_US}
{code_blocks(cards[0], "python")[0]}
assert model == "lab/base" and run("ACGT[MASK]ACGT")[0]["token_str"]
{code_blocks(cards[1], "python")[0]}
assert [call["label"] for call in run(["GCCGGCGACG" * 15, "ATTTAATACA" * 15])] == ["cancer", "healthy"]
import torch, transformers
encoder = transformers.AutoModel.from_pretrained("lab/base", trust_remote_code=True)
assert encoder(torch.tensor([[1, 9, 8]])).last_hidden_state.shape == (1, 3, 32)
classify = transformers.pipeline("text-classification", "lab/stock", trust_remote_code=True)
assert classify("GCCGGC" * 9)[0]["label"] == "GC"
"""
    run_python("-c", WITHOUT_US + STOCK_FINE_TUNING, cwd=tmp_path)
    online = run_python("-c", user, cwd=tmp_path).stdout
    uploaded = b"".join(content for name in ("base", "tuned") for content in hub.repos[f"lab/{name}"]["files"].values())
    hub.repos.clear()
    assert run_python("-c", user, cwd=tmp_path, HF_HUB_OFFLINE="1").stdout == online

    sequences = [circle.sequence[:40] for circle in eccdnamamba.read_circles(labelled_table)]
    private = [*sequences, str(tmp_path), str(labelled_table.parent), labelled_table.name, str(ROOT), "write-token"]
    assert not [text for text in private if text.encode() in uploaded]


def test_only_the_models_files_go_up_and_a_card_is_added(hub, tmp_path, tiny_model):
    BiMambaModel.from_pretrained(tiny_model).save_pretrained(tmp_path / "plain")
    EccDNATokenizer.from_pretrained(tiny_model).save_pretrained(tmp_path / "plain")
    strays = {"training_args.bin", "optimizer.pt", "train.fa", "notes.py", ".env", "my_eccdnamamba.py"}
    for name in strays:
        (tmp_path / "plain" / name).write_text("private")
    assert main(["push", str(tmp_path / "plain"), "lab/plain"]) == 0
    files = hub.repos["lab/plain"]["files"]
    assert set(files) == {path.name for path in tiny_model.iterdir()} - {"metrics.json"}
    assert ModelCard(files["README.md"].decode()).data.pipeline_tag == "feature-extraction"


@pytest.mark.parametrize(
    ("token", "repo", "cause"),
    [
        ("", "lab/x", "no Hub token"),
        ("expired", "lab/x", "cannot publish there"),
        ("read-token", "lab/x", "can only read"),
        ("write-token", "other/x", "cannot write to other"),
        ("write-token", "a/b/c", "cannot publish there"),
    ],
)
def test_access_is_checked_before_any_work(hub, tmp_path, monkeypatch, token, repo, cause):
    monkeypatch.setenv("HF_TOKEN", token)
    for command in (eccdnamamba.pretrain, eccdnamamba.finetune):
        with pytest.raises(InputError, match=cause):
            command("not-even-read.fa", tmp_path / "out", push_to_hub=repo)
    assert not hub.repos and not (tmp_path / "out").exists()


def test_a_failed_upload_leaves_the_model_whole(hub, tmp_path, labelled_table, tiny_model):
    hub.refuse_commits = True
    with pytest.raises(InputError, match=r"upload failed.*storage is full"):
        eccdnamamba.finetune(labelled_table, tmp_path / "out", model=tiny_model, max_steps=1, push_to_hub="lab/x")
    assert len(eccdnamamba.predict("ACGT" * 9, model=tmp_path / "out")) == 1
    hub.refuse_commits = False
    eccdnamamba.push(tmp_path / "out", "lab/x")
    assert json.loads(hub.repos["lab/x"]["files"]["metrics.json"])["classes"] == ["cancer", "healthy"]


def test_a_broken_model_is_not_published(hub, tmp_path, tiny_model):
    (shutil.copytree(tiny_model, tmp_path / "cut") / "model.safetensors").write_bytes(b"half")
    with pytest.raises(InputError, match="cannot be loaded"):
        eccdnamamba.push(tmp_path / "cut", "lab/x")
    assert not hub.repos


def test_a_public_repo_is_written_to_only_when_asked(hub, tmp_path, tiny_model, labelled_table):
    eccdnamamba.push(tiny_model, "open", public=True)
    with pytest.raises(InputError, match="lab/open: this repo is public; give --public"):
        eccdnamamba.push(tiny_model, "open")
    with pytest.raises(InputError, match="this repo is public"):
        eccdnamamba.finetune(labelled_table, tmp_path / "tuned", model=tiny_model, push_to_hub="lab/open")
    assert hub.repos["lab/open"]["commits"] == 1 and not (tmp_path / "tuned").exists()
    for _ in range(2):
        eccdnamamba.push(tiny_model, "closed")
    assert (hub.repos["lab/closed"]["private"], hub.repos["lab/closed"]["commits"]) == (True, 2)


def test_a_card_that_was_edited_on_the_hub_is_kept(hub, tmp_path, tiny_model, tiny_classifier, labelled_table):
    eccdnamamba.push(tiny_classifier, "lab/x")
    eccdnamamba.push(tiny_model, "lab/x")
    files = hub.repos["lab/x"]["files"]
    assert b"fill-mask" in files["README.md"] and set(files) == {path.name for path in tiny_model.iterdir()}
    edited = files["README.md"] = files["README.md"].replace(b"## Data", b"## Data\n\nFrom our own biobank.")
    with pytest.raises(InputError, match="edited on the Hub"):
        eccdnamamba.push(tiny_model, "lab/x")
    with pytest.raises(InputError, match="edited on the Hub"):
        eccdnamamba.finetune(labelled_table, tmp_path / "tuned", model=tiny_model, push_to_hub="lab/x")
    assert files["README.md"] == edited and not (tmp_path / "tuned").exists()

    (shutil.copytree(tiny_model, tmp_path / "copy") / "README.md").write_bytes(edited)
    eccdnamamba.push(tmp_path / "copy", "lab/x")
    assert b"our own biobank" in files["README.md"]
    files["README.md"] = b"Written by hand."
    eccdnamamba.push(tiny_model, "lab/x", force=True)
    assert b"## Data" in files["README.md"]


def test_nothing_that_names_a_sample_or_circle_goes_up(hub, tiny_classifier):
    eccdnamamba.push(tiny_classifier, "lab/x")
    files, local = hub.repos["lab/x"]["files"], {path.name for path in tiny_classifier.iterdir()}
    assert local - set(files) == {"samples.tsv", "predictions.tsv", "splits.tsv", "training_record.npz"}
    plot = b"each sample&#39;s mean prediction"
    assert plot in (tiny_classifier / "report.html").read_bytes() and plot not in files["report.html"]
    assert b"Confusion matrix" in files["report.html"]


def test_the_bundled_classifier_is_pushed_by_its_name(hub, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["push", "authentic", "lab/authentic"]) == 0
    assert b"medulloblastoma" in hub.repos["lab/authentic"]["files"]["README.md"]
    for name, content in hub.repos["lab/authentic"]["files"].items():
        (tmp_path / name).write_bytes(content)
    assert eccdnamamba.predict("ACGGT" * 40, model=tmp_path) == eccdnamamba.predict("ACGGT" * 40)


def links_of(card):
    inline = [child for token in MarkdownIt().parse(card.text) for child in token.children or []]
    return [token.attrs["href"] for token in inline if token.type == "link_open"]


def test_one_command_publishes_both_bundled_models_with_links_to_each_other(hub, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["push", "bundled", "small"]) == 0
    model, classifier = (ModelCard(repo["files"]["README.md"].decode()) for repo in hub.repos.values())
    assert [*hub.repos] == ["lab/small", "lab/small-authentic"] and classifier.data.base_model == "lab/small"
    assert (links_of(model), links_of(classifier)) == ([f"{hub.url}/lab/small-authentic"], [f"{hub.url}/lab/small"])
    (loss,), (stated,) = model.data.eval_results, ModelCard.load(ROOT / "README.md").data.eval_results
    assert loss.metric_value == stated.metric_value and "chr20" in model.text
    circle = "ACGGT" * 40
    assert eccdnamamba.predict(circle, model="lab/small-authentic") == eccdnamamba.predict(circle)
    assert (eccdnamamba.embed(circle, model="lab/small").embeddings == eccdnamamba.embed(circle).embeddings).all()

    hub.repos["lab/small-authentic"]["private"] = False
    del hub.repos["lab/small"]
    with pytest.raises(InputError, match="lab/small-authentic: this repo is public"):
        eccdnamamba.push("bundled", "small")
    assert "lab/small" not in hub.repos
    eccdnamamba.push(ROOT, "checkout")
    assert not links_of(ModelCard(hub.repos["lab/checkout"]["files"]["README.md"].decode()))


def test_an_earlier_versions_model_goes_up_with_code_that_serves_it(hub, tmp_path):
    folder = shutil.copytree(ROOT / "tests/formats/v1/classifier", tmp_path / "old")
    for name in ("modeling_eccdnamamba.py", "tokenization_eccdnamamba.py", "handler.py", "requirements.txt"):
        (folder / name).write_text("# old")
    hub.repos["lab/old"] = {"private": True, "commits": 1, "files": {"requirements.txt": b"transformers>=5.17"}}
    eccdnamamba.push(folder, "lab/old")
    files = hub.repos["lab/old"]["files"]
    assert all(files[path.name] == path.read_bytes() for path in [*ROOT.glob("*_eccdnamamba.py"), ROOT / "handler.py"])
    assert "requirements.txt" not in files


def test_a_space_says_when_it_needs_a_token(hub, tmp_path, tiny_classifier, monkeypatch, capsys):
    for name in ("open", "closed"):
        eccdnamamba.push(tiny_classifier, name, public=name == "open")
        assert main(["demo", "--classifier", f"lab/{name}", "--space", str(tmp_path / name)]) == 0
        said = capsys.readouterr().err, (tmp_path / name / "README.md").read_text()
        assert ["`lab/closed` is private" in text and "HF_TOKEN" in text for text in said] == [name == "closed"] * 2
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "the-spaces-cache"))
    monkeypatch.delenv("HF_TOKEN")
    with pytest.raises(SystemExit, match=r"lab/closed: .*set HF_TOKEN"):
        runpy.run_path(str(tmp_path / "closed/app.py"))


def test_a_space_holds_only_the_models_that_the_package_lacks(tmp_path, tiny_classifier):
    eccdnamamba.demo(classifier="authentic", space=tmp_path / "bundled")
    eccdnamamba.demo(classifier=tiny_classifier, space=tmp_path / "own")
    assert {path.name for path in (tmp_path / "bundled").iterdir() if path.is_dir()} == {"eccdnamamba"}
    own, circle = tmp_path / "own/classifier", "GCCGGCGACG" * 15
    assert eccdnamamba.predict(circle, model=own) == eccdnamamba.predict(circle, model=tiny_classifier)
    assert (own / "metrics.json").exists() and not (own / "samples.tsv").exists()
