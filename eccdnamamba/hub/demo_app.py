"""`demo`: a small Gradio app to embed, classify, explain and fill in circles."""

import html
import tempfile
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

from transformers import FillMaskPipeline

from ..analysis.circle_plot import plot_circle
from ..analysis.explanation import explain
from ..analysis.page import image
from ..errors import InputError
from ..inference import embed, predict
from ..io import Circle, SkipLog, read_circles
from ..io.options import StrPath
from ..loading import load_as_saved, load_model, load_tokenizer, quiet
from ..modeling_eccdnamamba import BiMambaForMaskedLM, BiMambaForSequenceClassification
from .card import widget_example
from .space import write_space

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


def build_app(model: StrPath | None, classifier: StrPath | None, downloads: Path) -> Any:
    try:
        import gradio as gr
    except ImportError:
        raise InputError("the demo needs Gradio: in the checkout, run pip install '.[demo]'") from None
    if classifier is None and isinstance(load_as_saved(model), BiMambaForSequenceClassification):
        model, classifier = None, model
    if classifier is not None:
        load_model(BiMambaForSequenceClassification, classifier)  # to fail now, not at the first click
    language_model, tokenizer = load_model(BiMambaForMaskedLM, model), load_tokenizer(model)
    with quiet():
        fill_mask = FillMaskPipeline(model=language_model, tokenizer=tokenizer, device="cpu")
        example = widget_example(language_model, tokenizer)["text"]

    def showing_errors(action: Callable) -> Callable:
        @wraps(action)
        def guarded(*inputs: Any) -> Any:
            try:
                return action(*inputs)
            except ValueError as error:
                raise gr.Error(html.escape(str(error)), print_exception=False) from None

        return guarded

    @showing_errors
    def embed_circles(text: str, upload: str | None) -> str:
        path = Path(tempfile.mkdtemp(dir=downloads), "embeddings.tsv")
        embed(_circles(text, upload), path, model=model)
        return str(path)

    @showing_errors
    def classify(text: str, upload: str | None) -> dict[str, Any]:
        rows = predict(_circles(text, upload), model=str(classifier)) or []
        cells = [[round(value, 4) if isinstance(value, float) else value for value in row.values()] for row in rows]
        return {"headers": list(rows[0]), "data": cells}

    @showing_errors
    def draw(text: str, upload: str | None) -> str:
        circles = _circles(text, upload)
        if len(circles) > MAX_EXPLAINED_CIRCLES or sum(len(c.sequence) for c in circles) > MAX_EXPLAINED_BASES:
            raise InputError(
                f"the app explains {MAX_EXPLAINED_BASES:,} bases or {MAX_EXPLAINED_CIRCLES} circles at most"
            )
        results = explain(circles, model=str(classifier)) or []
        return "".join(image(plot_circle(result), f"Attributions on {result.circle.id}") for result in results)

    @showing_errors
    def fill(text: str) -> list[list[Any]]:
        if text.count(tokenizer.mask_token) != 1 or len(text) > MAX_MASKED_BASES:
            raise InputError(f"give up to {MAX_MASKED_BASES:,} bases with one {tokenizer.mask_token} among them")
        return [[guess["token_str"], round(guess["score"], 4)] for guess in fill_mask(text)]

    with gr.Blocks(title="eccDNAMamba", analytics_enabled=False, delete_cache=(3600, 3600)) as app:
        gr.Markdown("# eccDNAMamba\nEmbed, classify, explain and fill in circular DNA. For research use only.")
        with gr.Tab("Embed and classify"):
            with gr.Row(equal_height=True):
                pasted = gr.Textbox(label="One sequence, or FASTA", lines=6, max_lines=6)
                uploaded = gr.File(label="Or a file of sequences", height=190, elem_id="upload")
            with gr.Row():
                embed_button = gr.Button("Embed", variant="primary")
                classify_button = gr.Button("Classify", variant="primary", interactive=classifier is not None)
                explain_button = gr.Button("Explain", variant="primary", interactive=classifier is not None)
            if classifier is None:
                gr.Markdown("To classify and explain, start the app with `--classifier` and a model from `finetune`.")
            embed_button.click(
                embed_circles, [pasted, uploaded], gr.File(label="Embeddings", height=90, interactive=False)
            )
            calls = gr.Dataframe(label="Calls", headers=["id", "length", "label"], interactive=False)
            classify_button.click(classify, [pasted, uploaded], calls)
            explain_button.click(draw, [pasted, uploaded], gr.HTML())
        with gr.Tab("Fill a mask"):
            masked = gr.Textbox(example, label="A sequence with one [MASK]", info="One mask is about 5 bases.", lines=3)
            fill_button = gr.Button("Fill", variant="primary")
            fill_button.click(fill, masked, gr.Dataframe(headers=["bases", "probability"], interactive=False))
    return app


def demo(
    *,
    model: StrPath | None = None,
    classifier: StrPath | None = None,
    host: str = "127.0.0.1",
    port: int | None = None,
    space: StrPath | None = None,
) -> None:
    """Serve the app until interrupted, or with `space`, write a folder to upload as a Hugging Face Space."""
    with tempfile.TemporaryDirectory() as downloads:
        app = build_app(model, classifier, Path(downloads))
        if space is not None:
            write_space(space, model, classifier)
            return
        import gradio as gr

        theme = gr.themes.Default(font=["system-ui", "sans-serif"], font_mono=["monospace"])  # fetches no web font
        private = {"share": False, "run_history": False}
        app.launch(server_name=host, server_port=port, max_file_size="20mb", theme=theme, ssr_mode=False, **private)
