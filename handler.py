"""The entry point of a Hugging Face Inference Endpoint. Deploying the repo is the consent to run its code.

The endpoint's server pins transformers 4, and cannot start once a requirements.txt has upgraded that. This model needs
transformers 5. So where the server's is too old, a newer one goes into a folder of its own, for a child process.
"""

import json
import os
import subprocess
import sys
import tempfile
from importlib.metadata import version
from typing import Any

from packaging.requirements import Requirement

_TRANSFORMERS = Requirement("transformers>=5.17,<6")
_REQUIREMENTS = (str(_TRANSFORMERS), "tokenizers<1", "numba>=0.61")
_TASKS = {
    "BiMambaForSequenceClassification": "text-classification",
    "BiMambaForTokenClassification": "token-classification",
    "BiMambaForMaskedLM": "fill-mask",
}


class EndpointHandler:
    """Requests are `{"inputs": DNA or a list of them, "task": ..., "parameters": {...}}`.

    The task is the model's own, such as `text-classification` or `fill-mask`, unless it is `feature-extraction`.
    """

    def __init__(self, path: str = "") -> None:
        if _TRANSFORMERS.specifier.contains(version("transformers"), prereleases=True):
            self.answer: Pipelines | ChildProcess = Pipelines(path)
        else:
            self.libraries = tempfile.TemporaryDirectory()
            pip = [sys.executable, "-m", "pip", "install", "--no-cache-dir", "--no-warn-conflicts"]
            subprocess.run([*pip, "--target", self.libraries.name, *_REQUIREMENTS], check=True)
            self.answer = ChildProcess(path, self.libraries.name)

    def __call__(self, request: dict[str, Any]) -> Any:
        return self.answer(request)


class Pipelines:
    """Answers requests in this process."""

    def __init__(self, path: str) -> None:
        from transformers import AutoConfig, pipeline

        architecture = AutoConfig.from_pretrained(path, trust_remote_code=True).architectures[0]
        self.task = _TASKS.get(architecture, "feature-extraction")
        tasks = {self.task, "feature-extraction"}
        self.pipelines = {task: pipeline(task, path, trust_remote_code=True) for task in tasks}

    def __call__(self, request: dict[str, Any]) -> Any:
        task = request.get("task") or self.task
        if task not in self.pipelines or not request.get("inputs"):
            raise ValueError(f"give 'inputs', and a 'task' out of {', '.join(sorted(self.pipelines))}")
        return self.pipelines[task](request["inputs"], **(request.get("parameters") or {}))


class ChildProcess:
    """Passes requests, one at a time, to `Pipelines` in a process that imports from the folder `libraries` first."""

    def __init__(self, path: str, libraries: str) -> None:
        self.command = [sys.executable, __file__, str(path)]
        search_path = os.pathsep.join(filter(None, [libraries, os.environ.get("PYTHONPATH")]))
        self.environment = {**os.environ, "PYTHONPATH": search_path}
        self._start()

    def __call__(self, request: dict[str, Any]) -> Any:
        if self.process.poll() is not None:  # an earlier request may have taken too much memory
            self._start()
        print(json.dumps(request), file=self.process.stdin, flush=True)
        return self._reply()

    def _start(self) -> None:
        pipe = subprocess.PIPE
        self.process: Any = subprocess.Popen(self.command, stdin=pipe, stdout=pipe, env=self.environment, text=True)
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
