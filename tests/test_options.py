"""An option is defined once, and gives the flag, the keyword, the help, the check and the record."""

import inspect
import json
from dataclasses import fields
from importlib.metadata import version

import numpy as np
import pytest

import eccdnamamba
from eccdnamamba import InputError, options
from eccdnamamba.cli import build_parser, main


@pytest.mark.parametrize("name", eccdnamamba.COMMANDS)
def test_flags_keywords_and_docstring_agree(name):
    (parsers,) = (action.choices for action in build_parser()._actions if action.dest == "command")
    kind, function = getattr(options, f"{name.capitalize()}Options"), getattr(eccdnamamba, name)
    keywords = set(inspect.signature(function).parameters)
    assert keywords == {option.name for option in fields(kind)}
    assert {action.dest for action in parsers[name]._actions} - {"help"} == keywords - set(kind.without_flags)
    assert all(f"\n    {keyword}: " in function.__doc__ for keyword in keywords)
    assert function.__name__ == name and kind.__doc__ in parsers[name].format_help().replace("\n", " ")


def test_help_shows_each_commands_own_default(capsys):
    for command, phrase in [("pretrain", "(default: 10,000)"), ("embed", "(default: 10,000,000)")]:
        with pytest.raises(SystemExit):
            main([command, "--help"])
        assert f"longer than this {phrase}" in " ".join(capsys.readouterr().out.split())


def test_the_version(capsys):
    with pytest.raises(SystemExit):
        main(["--version"])
    assert capsys.readouterr().out.split() == ["eccdnamamba", eccdnamamba.__version__]
    assert eccdnamamba.__version__ == version("eccdnamamba")


def test_a_repeated_flag_drops_no_input():
    assert build_parser().parse_args(["finetune", "--train", "a", "b", "--train", "c", "-o", "out"]).train == [
        "a",
        "b",
        "c",
    ]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        *(
            (f"finetune --train x --probe {flag}", f"{flag.split()[0]} has no effect with --probe")
            for flag in ("--epochs 2", "--max-steps 2", "--batch-size 32", "--patience 4", "--save-steps 1", "--resume")
        ),
        ("finetune --train x --epochs 2 --max-steps 2", "--epochs has no effect with --max-steps"),
        ("finetune --train x --public", "--public has no effect without --push-to-hub"),
        ("pretrain x --model m --vocab-size 99", "--vocab-size has no effect with --model"),
        ("pretrain x --tokenizer t --vocab-size 99", "--vocab-size has no effect with --tokenizer"),
        ("pretrain x --ramp 0.5", "--ramp has no effect without --structure or --folding"),
        ("pretrain x --folding 3 --ramp 70", "--ramp must be above 0 and at most 1"),
        ("pretrain x --mask-rate 1", "--mask-rate must be between 0 and 1"),
        ("pretrain x --learning-rate nan", "--learning-rate must be a number"),
        ("motifs x --background y --positive a", "--positive has no effect without --model"),
        ("motifs --motifs-file m --no-match-gc", "--no-match-gc has no effect with --motifs-file"),
        ("extract x --seed 0", "--seed has no effect without --sample"),
    ],
)
def test_an_unused_or_impossible_option_is_refused_before_any_input_is_read(tmp_path, capsys, arguments, cause):
    assert main([*arguments.split(), "-o", str(tmp_path / "out.fa")]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line and not list(tmp_path.iterdir())


def test_python_keywords_are_checked_too():
    with pytest.raises(TypeError, match="batchsize"):
        eccdnamamba.finetune("x", "y", batchsize=3)
    with pytest.raises(InputError, match="--cut must be known or unknown"):
        eccdnamamba.embed("ACGT", cut="maybe")
    with pytest.raises(InputError, match="--max-steps must be a whole number"):
        eccdnamamba.finetune("x", "y", max_steps=1.5)


def test_the_record_holds_only_the_settings_that_were_used(tmp_path, labelled_table, tiny_model):
    eccdnamamba.finetune(labelled_table, tmp_path, model=tiny_model, probe=True, seed=np.int64(3), resume=False)
    settings, card = (
        json.loads((tmp_path / "metrics.json").read_text())["settings"],
        (tmp_path / "README.md").read_text(),
    )
    assert (settings["seed"], settings["learning_rate"], settings["topology"]) == (3, 0.003, "ring")
    assert "| probe | true |" in card
    for name in ("epochs", "max_steps", "batch_size", "patience"):
        assert settings[name] is None and name not in card
