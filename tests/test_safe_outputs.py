"""No command loses a user's file, an earlier result or its own work."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import run_python

import eccdnamamba
from eccdnamamba import Circle, InputError, extract

pytestmark = pytest.mark.slow

CLI = [sys.executable, "-m", "eccdnamamba"]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def contents(folder="."):
    return {path.as_posix(): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def never_read():
    pytest.fail("the work began")
    yield


def failing():
    yield "ACGT"
    raise InputError("bad input")


@pytest.mark.parametrize(
    ("command", "name"), [("evaluate", "report.html"), ("evaluate", "metrics.json"), ("explain", "circles.tsv")]
)
def test_only_its_own_unchanged_files_are_replaced(command, name, tiny_classifier):
    circles, file = [Circle("a", "ACGT" * 30, "cancer"), Circle("b", "AATC" * 30, "healthy")], Path("out", name)

    def run(source, **options):
        getattr(eccdnamamba, command)(source, "out", model=tiny_classifier, **options)

    file.parent.mkdir()
    Path("out/notes.txt").write_text("mine")
    for cause in ("has no record of writing", "was edited"):
        file.write_text("mine")
        before = contents()
        with pytest.raises(InputError, match=f"{name}: .*{cause}.*--force"):
            run(never_read())
        assert contents() == before
        run(circles, force=True)
        run(circles[::-1])
        assert file.read_text() != "mine" == Path("out/notes.txt").read_text()


def test_commands_share_a_folder_but_not_a_file(labelled_table, tiny_classifier):
    eccdnamamba.evaluate(labelled_table, "out", model=tiny_classifier)
    eccdnamamba.explain("ACGT" * 30, "out", model=tiny_classifier, plots=0)
    eccdnamamba.evaluate(labelled_table, "out", model=tiny_classifier)
    with pytest.raises(InputError, match=r"report\.html: motifs has no record"):
        eccdnamamba.motifs(never_read(), "out", background="ACGT")


def test_a_file_that_appears_during_the_work_is_kept(tiny_classifier):
    def source():
        Path("out/circles.tsv").write_text("mine")
        yield "ACGT" * 30

    with pytest.raises(InputError, match=r"circles\.tsv"):
        eccdnamamba.explain(source(), "out", model=tiny_classifier, plots=0)
    assert contents() == {"out/circles.tsv": b"mine"}


def test_a_finished_model_is_replaced_only_by_force_and_then_wholly(labelled_table, tiny_model):
    eccdnamamba.finetune(labelled_table, "out", model=tiny_model, max_steps=1)
    before = contents()
    for command in (eccdnamamba.finetune, eccdnamamba.pretrain):
        with pytest.raises(InputError, match=r"model\.safetensors: this file exists.*--force"):
            command(never_read(), "out", model=tiny_model)
    assert contents() == before
    eccdnamamba.pretrain(labelled_table, "out", model=tiny_model, max_steps=1, force=True)
    assert {path.name for path in Path("out").iterdir()} == {path.name for path in tiny_model.iterdir()}


def test_force_removes_only_the_commands_own_plots(tiny_classifier):
    eccdnamamba.explain([Circle("old", "ACGT" * 30)], "out", model=tiny_classifier)
    Path("out/plots/002_for_my_paper.png").write_text("mine")
    eccdnamamba.explain([Circle("new", "ACGT" * 30)], "out", model=tiny_classifier, force=True)
    assert sorted(path.name for path in Path("out/plots").iterdir()) == ["001_new.png", "002_for_my_paper.png"]


def test_a_model_in_use_is_kept_however_it_is_given(labelled_table, tiny_classifier):
    shutil.copytree(tiny_classifier, "model")
    before, plain = contents(), eccdnamamba.BiMambaForSequenceClassification.from_pretrained("model")
    for command, options in [
        (eccdnamamba.finetune, {"model": plain}),
        (eccdnamamba.evaluate, {"model": plain}),
        (eccdnamamba.motifs, {"model": "model"}),
        (eccdnamamba.profile, {"model": "model"}),
        (eccdnamamba.pretrain, {"tokenizer": "model"}),
    ]:
        with pytest.raises(InputError, match="also an input"):
            command(labelled_table, "model", force=True, **options)
    assert contents() == before


def test_provenance_goes_with_its_table(tiny_classifier):
    eccdnamamba.embed("ACGT", "o.tsv", model=tiny_classifier)
    eccdnamamba.predict("ACGT", "o.tsv", model=tiny_classifier)
    assert [*contents()] == ["o.tsv"]
    Path("o.tsv.provenance.json").write_text("mine")
    with pytest.raises(InputError, match="not written by eccdnamamba"):
        eccdnamamba.embed(never_read(), "o.tsv", model=tiny_classifier)


def test_a_list_of_skipped_records_replaces_no_other_file():
    Path("o.fa.skipped.tsv").write_text("mine")
    with pytest.raises(InputError, match="not written by eccdnamamba"):
        extract(never_read(), "o.fa")
    assert contents() == {"o.fa.skipped.tsv": b"mine"}


def test_an_input_is_never_the_output_even_by_force(tiny_classifier):
    Path("a.fa").write_text(">chr1\nACGTACGT\n")
    Path("link.fa").symlink_to("a.fa")
    Path("circles.tsv").write_text("sequence\nACGT\n")
    Path("b.bed").write_text("chr1\t0\t4\n")
    before = contents()
    for source in ("a.fa", ["ACGT" * 100, Path("link.fa")], ".", Path().glob("a.fa"), [iter(["ACGT", "a.fa"])]):
        with pytest.raises(InputError, match="also an input"):
            extract(source, "./a.fa", force=True)
    for run in (
        lambda: extract("ACGT", "a.fa", genome="a.fa"),
        lambda: eccdnamamba.explain(Path().glob("circles.*"), ".", model=tiny_classifier, force=True),
        lambda: eccdnamamba.controls("ACGT", "circles.tsv", genome="a.fa", exclude=Path().glob("circles.*")),
    ):
        with pytest.raises(InputError, match="also an input"):
            run()
    with Path("a.fa").open() as redirected:
        done = subprocess.run([*CLI, "extract", "-", "-o", "a.fa"], stdin=redirected, capture_output=True, text=True)
    assert "also standard input" in done.stderr and contents().items() >= before.items()


@pytest.mark.parametrize("name", ["o.tsv", "o.parquet", "o.npz"])
def test_a_failure_leaves_the_earlier_output_and_nothing_else(name, tiny_model):
    Path(name).write_text("earlier")
    for path in (name, f"new/folder/{name}"):
        with pytest.raises(InputError, match="bad input"):
            eccdnamamba.embed(failing(), path, model=tiny_model)
    assert contents() == {name: b"earlier"} and not Path("new").exists()


@pytest.mark.parametrize(
    ("command", "path", "cause"),
    [
        ("embed", "o.npy", "must end in"),
        ("predict", "file/o.tsv", "cannot write there"),
        ("predict", "folder.tsv", "must be a file"),
        ("explain", "file", "must be a folder"),
    ],
)
def test_an_impossible_output_fails_before_the_work(command, path, cause, tiny_classifier):
    Path("file").touch(), Path("folder.tsv").mkdir()
    with pytest.raises(InputError, match=cause):
        getattr(eccdnamamba, command)(never_read(), path, model=tiny_classifier)


@posix_only
def test_outputs_follow_the_umask(tiny_classifier):
    umask = os.umask(0o027)
    try:
        extract("ACGT", "new/o.fa")
        eccdnamamba.explain("ACGT" * 30, "new/why", model=tiny_classifier)
    finally:
        os.umask(umask)
    assert {(path.is_dir(), path.stat().st_mode & 0o777) for path in Path().rglob("*")} == {
        (True, 0o750),
        (False, 0o640),
    }


@posix_only
@pytest.mark.parametrize("stop", ["SIGKILL", "SIGTERM"])
def test_a_second_run_is_refused_and_a_stopped_one_leaves_nothing_in_the_way(stop):
    with subprocess.Popen([*CLI, "extract", "-", "-o", "o.fa"], stdin=subprocess.PIPE) as first:
        while first.poll() is None and not list(Path().glob(".*/output/o.fa")):
            time.sleep(0.01)
        with pytest.raises(InputError, match="another run is writing here"):
            extract(never_read(), "o.fa")
        first.send_signal(getattr(signal, stop))
        first.wait()
    assert bool(contents()) == (stop == "SIGKILL")
    extract("ACGT", "o.fa")
    assert [path.name for path in Path().iterdir()] == ["o.fa"]


def test_a_second_training_run_is_refused(labelled_table, tiny_model):
    def source():
        with pytest.raises(InputError, match="another run is writing here"):
            eccdnamamba.pretrain(never_read(), "out", model=tiny_model, force=True)
        yield labelled_table

    assert eccdnamamba.finetune(source(), "out", model=tiny_model, max_steps=1)["circles"]["train"] == 128


@posix_only
@pytest.mark.parametrize(
    "arguments",
    [
        "extract {table} -o out.tsv",
        pytest.param("embed {table} --model {model} -o out.npz", marks=pytest.mark.slow),
        pytest.param("finetune --train {table} --model {model} --max-steps 2 -o out", marks=pytest.mark.slow),
    ],
)
def test_running_out_of_space_gives_one_line(arguments, labelled_table, tiny_model):
    limit = 100_000 if "finetune" in arguments else 15_000  # there, only the weights are larger
    program = f"""
import resource, sys
from eccdnamamba.cli import main
resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, {limit}))
sys.exit(main(sys.argv[1:]))
"""
    done = run_python(
        "-B", "-c", program, *arguments.format(table=labelled_table, model=tiny_model).split(), check=False
    )
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert done.stderr.splitlines()[-1].endswith(f"{arguments.split()[-1]}: cannot write there: File too large")
    assert all("checkpoints" in name for name in contents())


@posix_only
@pytest.mark.parametrize("how", ["closed", "broken pipe"])
def test_training_outlives_its_standard_error(how, labelled_table, tiny_model):
    command = [*CLI, "pretrain", labelled_table, "--model", tiny_model, "--max-steps", "3", "-o", "out"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, preexec_fn=lambda: how == "closed" and os.close(2)) as run:
        run.stderr.close()
    assert run.returncode == 0 and eccdnamamba.load("out").embed("ACGT").ids
