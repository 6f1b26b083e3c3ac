"""The README's code runs, and the docs name only commands and flags that exist."""

import os
import random
import re
import shlex
import shutil

import pytest
from support import ROOT, code_blocks, random_dna

from eccdnamamba.cli import build_parser, main

README = (ROOT / "README.md").read_text()
PAGES = [ROOT / "README.md", ROOT / "recipes/README.md", *sorted((ROOT / "docs").glob("*.md"))]


def commands(markdown):
    """The arguments of each of our commands in a page's shell blocks."""
    scripts = {"train_pretrain.py": "pretrain", "train_classify.py": "finetune"}
    for block in code_blocks(markdown, "sh"):
        for line in block.replace("\\\n", " ").splitlines():
            words = shlex.split(line, comments=True)
            for index, word in enumerate(words):
                if word in scripts or word in ("eccdnamamba", "./run"):
                    arguments = [*filter(None, [scripts.get(word)]), *words[index + 1 :]]
                    yield from [] if arguments[:1] == ["test"] else [arguments]
                    break


@pytest.fixture
def workplace(tmp_path, monkeypatch, labelled_table):
    """A checkout's model and examples, and the files that the README takes the user to have."""
    for path in ROOT.iterdir():
        if path.is_file() or path.name == "examples":
            (tmp_path / path.name).symlink_to(path)
    shutil.copy(labelled_table, tmp_path / "labelled.tsv")
    (tmp_path / "hg38.fa").write_text(">chr1\n" + "ACGGTTAC" * 100 + "\n")
    (tmp_path / "calls.bed").write_text("chr1\t10\t300\n")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.slow
def test_the_readmes_commands_run(workplace):
    assert [main(arguments) for arguments in commands(README)] == [0] * 5
    assert (workplace / "embeddings.npz").exists()
    assert (workplace / "predictions.tsv").read_text().startswith("id\tlength\tlabel\tp_cancer\tp_healthy\t")


@pytest.mark.parametrize(
    "page", ["README.md", "docs/embedding.md", "docs/transformers.md", "docs/architecture.md", "docs/explaining.md"]
)
@pytest.mark.slow
def test_python_blocks_run(workplace, page, tiny_classifier):
    shutil.copytree(tiny_classifier, workplace / "classifier")
    blocks, names = code_blocks((ROOT / page).read_text(), "python"), {}
    assert blocks
    for block in blocks:
        exec(block, names)


@pytest.mark.slow
def test_the_worked_example_runs(workplace):
    (workplace / "hg19.fa").write_text(f">chr20\n{random_dna(random.Random(0), 270_000)}\n")
    (workplace / "OVCAR8.bed").write_text(
        "".join(f"chr20\t{at}\t{at + 150 + at // 100}\n" for at in range(0, 60_000, 1_000))
    )
    (workplace / "HeLaS3.bed").write_text("chr20\t261528\t262655\n")
    assert [main(arguments) for arguments in commands((ROOT / "docs/example.md").read_text())] == [0] * 6
    assert len(list(workplace.glob("why/*/001_*"))) == 2


@pytest.mark.slow
@pytest.mark.skipif("ECCDNAMAMBA_HG19" not in os.environ, reason="needs hg19")
def test_the_cohort_tutorial_runs(shared, workplace, capsys):
    for path in shared.glob("data/cohorts/medulloblastoma*"):
        (workplace / path.name).symlink_to(path)
    (workplace / "hg19.fa").symlink_to(os.environ["ECCDNAMAMBA_HG19"])
    assert [main(arguments) for arguments in commands((ROOT / "docs/cohort.md").read_text())] == [0] * 3
    log = capsys.readouterr().err
    assert "MB_7 stands out: low circle count" in log and "There is no evidence" in log


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_parse_and_links_resolve(page):
    for arguments in commands(page.read_text()):
        assert build_parser().parse_args(arguments).command == arguments[0]
    for link, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text()):
        target = page.parent / (link or page.name)
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_the_reference_names_every_command_and_flag():
    text = (ROOT / "docs/commands.md").read_text()
    (subcommands,) = (action.choices for action in build_parser()._actions if action.dest == "command")
    flags = {
        action.option_strings[-1] for sub in subcommands.values() for action in sub._actions if action.option_strings
    }
    assert set(re.findall(r"--[a-z][a-z-]+", text)) - {"--output", "--version"} == flags - {"--output"}
    assert all(f"`{name} " in text or f"`{name}`" in text for name in subcommands)
