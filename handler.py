"""The entry point of a Hugging Face Inference Endpoint. Deploying the repo is the consent to run its code."""

from typing import Any

from transformers import AutoConfig, pipeline


class EndpointHandler:
    """Requests are `{"inputs": DNA or a list of them, "task": ..., "parameters": {...}}`.

    The task is the model's own (`text-classification` or `fill-mask`) unless it is `feature-extraction`.
    """

    def __init__(self, path: str = "") -> None:
        architecture = AutoConfig.from_pretrained(path, trust_remote_code=True).architectures[0]
        own = {"BiMambaForSequenceClassification": "text-classification", "BiMambaForMaskedLM": "fill-mask"}
        self.task = own.get(architecture, "feature-extraction")
        tasks = {self.task, "feature-extraction"}
        self.pipelines = {task: pipeline(task, path, trust_remote_code=True) for task in tasks}

    def __call__(self, request: dict[str, Any]) -> Any:
        task = request.get("task") or self.task
        if task not in self.pipelines or not request.get("inputs"):
            raise ValueError(f"give 'inputs', and a 'task' out of {', '.join(sorted(self.pipelines))}")
        return self.pipelines[task](request["inputs"], **(request.get("parameters") or {}))
