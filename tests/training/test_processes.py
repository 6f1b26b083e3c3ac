"""Real processes: two gloo ranks, and a run that is killed."""

import json
import os
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file
from support import ROOT, free_port, relative_error, run_python

import eccdnamamba

pytestmark = pytest.mark.slow

LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo", "OMP_NUM_THREADS": "1"}


def two_ranks(launcher, *arguments):
    port = free_port()
    start = {
        "torchrun": f"torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}",
        "accelerate": "accelerate.commands.launch --multi_gpu --num_processes 2 "
        f"--main_process_ip 127.0.0.1 --main_process_port {port}",
    }[launcher]
    run_python("-m", *start.split(), *arguments, "--device", "cpu", **LOOPBACK)


def flags(options):
    return [item for name, value in options.items() for item in (f"--{name.replace('_', '-')}", str(value))]


def assert_same_run(folder, expected_folder):
    actual, expected = (
        json.loads((path / "metrics.json").read_text())["history"] for path in (folder, expected_folder)
    )
    assert [entry["loss"] for entry in actual] == pytest.approx([entry["loss"] for entry in expected], rel=1e-5)
    actual, expected = (load_file(path / "model.safetensors") for path in (folder, expected_folder))
    assert max(relative_error(actual[name], expected[name]) for name in expected) < 1e-3


@pytest.mark.parametrize(
    ("launcher", "extra"),
    [
        ("torchrun", {"topology": "wrap"}),
        ("accelerate", {"structure": 4, "folding": 3, "ramp": 0.5, "optimizer": "muon"}),
    ],
)
def test_two_ranks_pretrain_as_one(launcher, extra, tmp_path, labelled_table):
    options = {
        "preset": "tiny",
        "topology": "ring",
        "vocab_size": 40,
        "max_steps": 6,
        "batch_size": 9,
        "batch_tokens": 200,
        **extra,
    }
    eccdnamamba.pretrain(labelled_table, tmp_path / "one", **options)
    two_ranks(launcher, ROOT / "train_pretrain.py", labelled_table, "-o", tmp_path / "two", *flags(options))
    assert_same_run(tmp_path / "two", tmp_path / "one")


@pytest.mark.parametrize(("launcher", "batch_size"), [("torchrun", 9), ("accelerate", 1)])  # 1 leaves a rank idle
def test_two_ranks_finetune_as_one(launcher, batch_size, tmp_path, labelled_table, tiny_model):
    options = {"train": labelled_table, "model": tiny_model, "max_steps": 6, "batch_size": batch_size}
    eccdnamamba.finetune(output=tmp_path / "one", **options)
    two_ranks(launcher, ROOT / "train_classify.py", "-o", tmp_path / "two", *flags(options))
    assert_same_run(tmp_path / "two", tmp_path / "one")


def test_two_ranks_cross_validate_as_one(tmp_path, labelled_table, tiny_model):
    options = {"train": labelled_table, "model": tiny_model, "max_steps": 3, "folds": 2}
    eccdnamamba.finetune(output=tmp_path / "one", **options)
    two_ranks("torchrun", ROOT / "train_classify.py", "-o", tmp_path / "two", *flags(options))
    one, two = (pd.read_table(tmp_path / name / "predictions.tsv") for name in ("one", "two"))
    np.testing.assert_allclose(one.p_cancer, two.p_cancer, atol=1e-3)
    assert_same_run(tmp_path / "two", tmp_path / "one")


@pytest.mark.parametrize(("launcher", "command"), [("torchrun", "embed"), ("accelerate", "predict")])
def test_two_ranks_write_one_ordered_output(launcher, command, tmp_path, labelled_table, tiny_classifier):
    getattr(eccdnamamba, command)(labelled_table, tmp_path / "one.tsv", model=tiny_classifier)
    two_ranks(
        launcher, "-m", "eccdnamamba", command, labelled_table, "--model", tiny_classifier, "-o", tmp_path / "two.tsv"
    )
    one, two = pd.read_table(tmp_path / "one.tsv"), pd.read_table(tmp_path / "two.tsv")
    assert one.id.tolist() == two.id.tolist()
    np.testing.assert_allclose(one.select_dtypes("number"), two.select_dtypes("number"), atol=1e-5)


def test_a_killed_run_resumes(tmp_path, labelled_table):
    options = {
        "preset": "tiny",
        "topology": "ring",
        "vocab_size": 40,
        "max_steps": 60,
        "batch_size": 8,
        "save_steps": 1,
    }
    command = [sys.executable, ROOT / "train_pretrain.py", labelled_table, "-o", tmp_path / "killed", *flags(options)]
    threads = {"OMP_NUM_THREADS": str(torch.get_num_threads())}  # their number changes the rounding
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, env=os.environ | threads) as process:
        while process.poll() is None and not list(tmp_path.glob("killed/checkpoints/step-1?")):
            time.sleep(0.005)
        process.kill()
    eccdnamamba.pretrain(labelled_table, tmp_path / "killed", resume=True, **options)
    eccdnamamba.pretrain(labelled_table, tmp_path / "straight", **options)
    assert (tmp_path / "killed/model.safetensors").read_bytes() == (
        tmp_path / "straight/model.safetensors"
    ).read_bytes()


@pytest.mark.slow
def test_a_script_with_no_main_guard_trains_once_under_spawn(tmp_path, labelled_table, tiny_model):
    script = f"""
import logging, multiprocessing, eccdnamamba
multiprocessing.set_start_method("spawn")
logging.basicConfig(level=logging.INFO)
print("started")
eccdnamamba.finetune({str(labelled_table)!r}, "model", model={str(tiny_model)!r}, max_steps=3)
"""
    (tmp_path / "script.py").write_text(script)
    done = run_python("script.py", cwd=tmp_path)
    assert done.stdout.count("started") == done.stderr.count("Running on") == 1
    assert (tmp_path / "model/model.safetensors").is_file()
