"""The entry point of a Hugging Face Inference Endpoint. Deploying the repo is the consent to run its code.

The endpoint's server pins transformers 4 and torch 2.5, and cannot start once a requirements.txt has upgraded them.
This model needs later ones, so on such a server it runs in a child process, in a virtual environment.
"""

import json
import os
import subprocess
import sys
import tempfile
import venv
from importlib.metadata import version
from pathlib import Path
from typing import Any

from packaging.specifiers import SpecifierSet

_NEEDED = {"transformers": ">=5.17,<6", "torch": ">=2.6"}
# The releases that the model was tested with, so that an endpoint starts alike every time.
_INSTALLED = ("transformers==5.27.1", "torch==2.16.0", "tokenizers<1", "numba>=0.61")
_TASKS = {
    "BiMambaForSequenceClassification": "text-classification",
    "BiMambaForTokenClassification": "token-classification",
    "BiMambaForMaskedLM": "fill-mask",
}


def task_of(architectures: list[str] | None) -> str:
    return _TASKS.get((architectures or [""])[0], "feature-extraction")


class EndpointHandler:
    """Requests are `{"inputs": DNA or a list of them, "task": ..., "parameters": {...}}`.

    The task is the model's own, such as `text-classification` or `fill-mask`, unless it is `feature-extraction`.
    """

    def __init__(self, path: str = "") -> None:
        self.answer: Pipelines | ChildProcess
        if all(SpecifierSet(needed).contains(version(name), prereleases=True) for name, needed in _NEEDED.items()):
            self.answer = Pipelines(path)
        else:
            self.environment = tempfile.TemporaryDirectory()
            self.answer = ChildProcess(path, _install(self.environment.name))
        self({"inputs": "ACGT" * 64, "task": "feature-extraction"})  # the kernels compile now, not during a request

    def __call__(self, request: dict[str, Any]) -> Any:
        return self.answer(request)


class Pipelines:
    """Answers requests in this process."""

    def __init__(self, path: str) -> None:
        from transformers import AutoConfig, pipeline

        self.task = task_of(AutoConfig.from_pretrained(path, trust_remote_code=True).architectures)
        tasks = {self.task, "feature-extraction"}
        self.pipelines = {task: pipeline(task, path, trust_remote_code=True) for task in tasks}

    def __call__(self, request: dict[str, Any]) -> Any:
        task = request.get("task") or self.task
        if task not in self.pipelines or not request.get("inputs"):
            raise ValueError(f"give 'inputs', and a 'task' out of {', '.join(sorted(self.pipelines))}")
        return self.pipelines[task](request["inputs"], **(request.get("parameters") or {}))


def _install(folder: str) -> str:
    """Make a virtual environment for the model, and return its Python. The server's pip fills it."""
    venv.create(folder, symlinks=True)
    python = str(Path(folder, "bin", "python"))
    pip = [sys.executable, "-m", "pip", "--python", python]
    subprocess.run([*pip, "install", "--no-cache-dir", "--no-compile", *_INSTALLED], check=True)
    return python


class ChildProcess:
    """Passes requests, one at a time, to `Pipelines` in a process of another Python."""

    def __init__(self, path: str, python: str) -> None:
        self.command = [python, "-I", __file__, str(path)]  # -I: the server's PYTHONPATH is not for it
        self._start()

    def __call__(self, request: dict[str, Any]) -> Any:
        if self.process.poll() is not None:  # an earlier request may have taken too much memory
            self._start()
        print(json.dumps(request), file=self.process.stdin, flush=True)
        return self._reply()

    def _start(self) -> None:
        self.process: Any = subprocess.Popen(self.command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self._reply()

    def _reply(self) -> Any:
        if not (line := self.process.stdout.readline()):
            raise RuntimeError(f"the model's process ended with status {self.process.wait()}; see the endpoint's log")
        reply = json.loads(line)
        if "error" in reply:
            raise ValueError(reply["error"])
        return reply["result"]


def _serve(path: str) -> None:
    """Write a line of JSON once the model is loaded, and one for each line that is read."""
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # whatever a library prints goes to the log
    answer = Pipelines(path)
    print(json.dumps({"result": None}), file=replies)
    for line in sys.stdin:
        try:
            reply = json.dumps({"result": answer(json.loads(line))}, default=lambda array: array.tolist())
        except Exception as error:  # the server sends any error's message to its client
            reply = json.dumps({"error": str(error)})
        print(reply, file=replies)


if __name__ == "__main__":
    _serve(sys.argv[1])
