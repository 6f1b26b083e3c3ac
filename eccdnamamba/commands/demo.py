"""`demo`: a small Gradio app to embed, classify, explain and fill in circles."""

import html
import logging
import tempfile
from collections.abc import Callable
from functools import wraps
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from transformers import FillMaskPipeline

from ..errors import InputError
from ..hub.saving import widget_example
from ..hub.space import write_space
from ..inference.checkpoint import quiet, refuse_external
from ..inference.loading import load
from ..inference.model import LoadedModel
from ..io import Circle, SkipLog, folder_output, read_circles
from ..modeling_eccdnamamba import BiMambaForMaskedLM
from ..options import DemoOptions
from ..reports.circle_plot import plot_circle
from ..reports.page import image
from . import command
from .embed import embed

log = logging.getLogger(__name__)

MAX_BASES = 2_000_000
MAX_MASKED_BASES = 100_000
MAX_CIRCLES = 5_000
MAX_EXPLAINED_BASES = 200_000
MAX_EXPLAINED_CIRCLES = 10


def _circles(text: str, upload: str | None) -> list[Circle]:
    """What a visitor gave. Their text is only ever a file's content: as a source, it could name a server's file."""
    if bool(text.strip()) == bool(upload):
        raise InputError("paste a sequence or upload a file, but not both")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(upload or f"{folder}/pasted text")
        if not upload:
            path.write_text(text if text.lstrip().startswith(">") else f">pasted\n{text}", encoding="utf-8")
        circles: list[Circle] = []
        bases = 0
        try:
            with SkipLog() as skipped:
                for circle in read_circles(path, skipped=skipped, max_length=MAX_BASES):
                    circles.append(circle)
                    bases += len(circle.sequence)
                    if bases > MAX_BASES or len(circles) > MAX_CIRCLES:
                        raise InputError(f"the app takes {MAX_BASES:,} bases or {MAX_CIRCLES:,} circles at most")
        except InputError as error:
            raise InputError(str(error).replace(str(path), path.name)) from None
    if skipped.count:
        reasons = ", ".join(reason.text for reason in skipped.reasons)
        raise InputError(f"{skipped.count:,} of the records cannot be used ({reasons}); remove them")
    return circles


def _showing_errors(action: Callable) -> Callable:
    import gradio as gr

    @wraps(action)
    def guarded(*inputs: Any) -> Any:
        try:
            return action(*inputs)
        except ValueError as error:
            raise gr.Error(html.escape(str(error)), print_exception=False) from None

    return guarded


def _circles_tab(model: LoadedModel, classifier: Any, downloads: Path) -> None:
    import gradio as gr

    def embed_circles(text: str, upload: str | None) -> str:
        path = Path(tempfile.mkdtemp(dir=downloads), "embeddings.tsv")
        embed(_circles(text, upload), path, model=model)
        return str(path)

    def classify(text: str, upload: str | None) -> dict[str, Any]:
        rows = classifier.predict(_circles(text, upload))
        blank = [
            name for name in ("sample", "location", "reason") if name == "sample" or not any(row[name] for row in rows)
        ]
        rows = [{name: value for name, value in row.items() if name not in blank} for row in rows]
        cells = [[round(value, 4) if isinstance(value, float) else value for value in row.values()] for row in rows]
        return {"headers": list(rows[0]), "data": cells}

    def draw(text: str, upload: str | None) -> str:
        circles = _circles(text, upload)
        if len(circles) > MAX_EXPLAINED_CIRCLES or sum(len(c.sequence) for c in circles) > MAX_EXPLAINED_BASES:
            raise InputError(
                f"the app explains {MAX_EXPLAINED_BASES:,} bases or {MAX_EXPLAINED_CIRCLES} circles at most"
            )
        results = classifier.explain(circles)
        return "".join(image(plot_circle(result), f"Attributions on {result.circle.id}") for result in results)

    with gr.Row(equal_height=True):
        pasted = gr.Textbox(label="One sequence, or FASTA", lines=6, max_lines=6)
        inputs = [pasted, gr.File(label="Or a file of sequences", height=190, elem_id="upload")]
    with gr.Row():
        embed_button = gr.Button("Embed", variant="primary")
        classify_button = gr.Button("Classify", variant="primary", interactive=classifier is not None)
        explain_button = gr.Button("Explain", variant="primary", interactive=classifier is not None)
    if classifier is None:
        gr.Markdown("To classify and explain, start the app with `--classifier` and a model from `finetune`.")
    embeddings = gr.File(label="Embeddings", height=90, interactive=False)
    predictions = gr.Dataframe(label="Predictions", headers=["id", "length", "label"], interactive=False)
    embed_button.click(_showing_errors(embed_circles), inputs, embeddings)
    classify_button.click(_showing_errors(classify), inputs, predictions)
    explain_button.click(_showing_errors(draw), inputs, gr.HTML())


def _mask_tab(model: LoadedModel) -> None:
    import gradio as gr

    with quiet():
        fill_mask = FillMaskPipeline(model=model.network, tokenizer=model.tokenizer, device=model.runtime.device)

    def fill(text: str) -> list[list[Any]]:
        if text.count(mask := model.tokenizer.mask_token) != 1 or len(text) > MAX_MASKED_BASES:
            raise InputError(f"give up to {MAX_MASKED_BASES:,} bases with one {mask} among them")
        return [[guess["token_str"], round(guess["score"], 4)] for guess in fill_mask(text)]

    example = (widget_example(model.network, model.tokenizer) or {})["text"]
    masked = gr.Textbox(example, label="A sequence with one [MASK]", info="One mask is about 5 bases.", lines=3)
    button = gr.Button("Fill", variant="primary")
    button.click(_showing_errors(fill), masked, gr.Dataframe(headers=["bases", "probability"], interactive=False))


def _serve(model: LoadedModel, classifier: LoadedModel | None, options: DemoOptions) -> None:
    import gradio as gr

    with tempfile.TemporaryDirectory() as downloads:
        with gr.Blocks(title="eccDNAMamba", analytics_enabled=False, delete_cache=(3600, 3600)) as app:
            gr.Markdown("# eccDNAMamba\nEmbed, classify, explain and fill in circular DNA. For research use only.")
            with gr.Tab("Embed and classify"):
                _circles_tab(model, classifier, Path(downloads))
            with gr.Tab("Fill a mask"):
                _mask_tab(model)
        theme = gr.themes.Default(font=["system-ui", "sans-serif"], font_mono=["monospace"])  # fetches no web font
        private = {"share": False, "run_history": False, "max_file_size": "20mb"}
        app.launch(server_name=options.host, server_port=options.port, theme=theme, ssr_mode=False, **private)


@command
def demo(options: DemoOptions) -> None:
    """It runs until it is interrupted. A classifier that is given as `model` is used as the classifier."""
    if not find_spec("gradio"):
        raise InputError("the demo needs Gradio: in the checkout, run pip install '.[demo]'")
    model, classifier = load(options.model), None if options.classifier is None else load(options.classifier)
    if classifier is None and model.is_classifier:
        model, classifier = load(), model
    if not isinstance(model.network, BiMambaForMaskedLM):
        raise InputError(f"{model.name}: --model must be a masked language model, such as the output of pretrain")
    if classifier and classifier.classes:  # to fail now, not at the first click
        refuse_external(classifier.name, classifier.config.model_type)
    if options.space is None:
        _serve(model, classifier, options)
        return
    if any(Path(options.space).glob("[!.]*")):
        raise InputError(f"{options.space}: this folder is not empty; choose a new one for the Space")
    with folder_output(options, (), None) as output:
        write_space(output.path, model, classifier)
    upload = f"hf upload OWNER/NAME {options.space} --repo-type space --private"
    log.info(f"Wrote the Space to {options.space}; publish it with `{upload}`")
