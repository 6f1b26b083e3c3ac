"""Small helpers that several test files use."""

import os
import re
import socket
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def random_dna(rng, length, gc=0.5):
    return "".join(rng.choices("ACGT", [1 - gc, gc, gc, 1 - gc], k=length))


def relative_error(actual, expected):
    return float((actual.detach().double() - expected.detach().double()).norm() / expected.detach().double().norm())


def run_python(*arguments, cwd=None, check=True, **environment):
    """Python in a new process, with its output captured."""
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(
        command, cwd=cwd, env={**os.environ, **environment}, capture_output=True, text=True, timeout=900
    )
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def code_blocks(markdown, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", markdown, re.DOTALL | re.MULTILINE)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
