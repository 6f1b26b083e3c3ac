"""The page: one input, one view of its results, and the events that join them."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gradio as gr
from transformers import FillMaskPipeline

from ...errors import InputError
from ...hub.saving import widget_example
from ...inference.checkpoint import quiet
from ...inference.model import LoadedModel
from ...io import Circle
from . import views
from .inputs import PASTED, file_circles, pasted_circles
from .results import EXAMPLES, Models, Results

Updates = Iterator[dict[Any, Any]]

_MAX_MASKED_BASES = 100_000
_MAX_UNASKED_BASES = 20_000  # a longer circle is explained only when it is clicked
_PLACEHOLDER = "Paste DNA here: FASTA, or bare sequences with a blank line between them."
# One event runs at a time, in order: the networks are shared, and a late result must not replace a newer one.
_IN_TURN: dict[str, Any] = {"concurrency_id": "models", "show_progress": "hidden", "api_visibility": "private"}
_SUBMITTED = "() => { document.dispatchEvent(new Event('submitted')) }"


def serve(models: Models, host: str, port: int | None) -> None:
    with gr.Blocks(title="eccDNAMamba", analytics_enabled=False, delete_cache=(3600, 3600), fill_width=True) as app:
        gr.HTML(views.introduction(models.classifier), elem_id="introduction")
        _Page(models).connect(app)
        with gr.Accordion("Fill a mask with the language model", open=False):
            _mask_section(models.encoder)
    theme = gr.themes.Default(font=["system-ui", "sans-serif"], font_mono=["monospace"])  # fetches no web font
    look: dict[str, Any] = {"theme": theme, "css": _text_of("style.css"), "footer_links": [], "ssr_mode": False}
    app.launch(server_name=host, server_port=port, share=False, run_history=False, max_file_size="20mb", **look)


def _text_of(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


class _Page:
    def __init__(self, models: Models) -> None:
        self.models, self.results = models, gr.State(time_to_live=3600)
        self.is_cold = True  # the kernels of the backward pass may have to be compiled
        with gr.Row():
            with gr.Column(scale=1, min_width=260, elem_id="input"):
                self.text = gr.Textbox(label="Circles", placeholder=_PLACEHOLDER, lines=8, max_lines=8, elem_id="text")
                self.submit = gr.Button("Classify", variant="primary")
                self.upload = gr.UploadButton("Upload a file", size="md")
                with gr.Row():
                    self.examples = [
                        gr.Button(f"Example: {n}", size="sm", min_width=100) for n in ("one circle", "30 circles")
                    ]
                gr.HTML(views.HELP, elem_id="help")
            with gr.Column(scale=3, min_width=300, elem_id="output"):
                gr.HTML(views.notice("The input has changed. Press Classify to see its results."), elem_id="edited")
                gr.HTML(views.notice("Waiting for the server…", "busy"), elem_id="waiting")
                self.status = gr.HTML(js_on_load=_text_of("staleness.js"), elem_id="status")
                self._result_view()
        self.outputs = [self.results, self.status, self.overview, self.plot, *self.downloads]

    def _result_view(self) -> None:
        with gr.Row(elem_id="results"):
            with gr.Column(min_width=300):
                self.overview = gr.HTML(js_on_load=_text_of("select.js"), elem_id="overview", apply_default_css=False)
                with gr.Row():
                    names = ("Download predictions", "Download embeddings")
                    self.downloads = [gr.DownloadButton(n, size="sm", min_width=100, visible="hidden") for n in names]
            with gr.Column(min_width=300):
                self.plot = gr.HTML(elem_id="plot")

    def connect(self, app: gr.Blocks) -> None:
        examples = EXAMPLES.read_text()
        texts = ">" + examples.split(">")[1], examples
        submitted = [self.submit.click, self.upload.upload, *(button.click for button in self.examples)]
        gr.on(submitted, None, js=_SUBMITTED)
        again: dict[str, Any] = {"trigger_mode": "always_last", **_IN_TURN}
        self.submit.click(self._pasted, self.text, self.outputs, **again)
        self.upload.upload(self._uploaded, self.upload, [self.text, *self.outputs], **again)
        for button, text in zip(self.examples, texts, strict=True):
            button.click(self._example, gr.State(text), [self.text, *self.outputs], **again)
        app.load(self._first_view, None, self.outputs, **_IN_TURN)
        self.overview.click(self._clicked, self.results, self.plot, **again)

    def _first_view(self) -> Updates:
        yield from self._run("the examples", lambda: file_circles(EXAMPLES))

    def _example(self, text: str) -> Updates:
        yield {self.text: text}
        yield from self._run("the examples", lambda: pasted_circles(text))

    def _pasted(self, text: str) -> Updates:
        yield from self._run(PASTED, lambda: pasted_circles(text))

    def _uploaded(self, path: str) -> Updates:
        yield {self.text: ""}
        yield from self._run(Path(path).name, lambda: file_circles(Path(path)))

    def _run(self, source: str, read: Callable[[], list[Circle]]) -> Updates:
        nothing: dict[Any, Any] = {self.results: None, self.overview: "", self.plot: ""}
        nothing |= {button: gr.update(value=None, visible="hidden") for button in self.downloads}
        yield {**nothing, self.status: views.notice(f"Reading {source}…", "busy")}
        with tempfile.TemporaryDirectory() as folder:  # Gradio copies the files when they are yielded
            files = Path(folder, "predictions.tsv"), Path(folder, "embeddings.tsv")
            try:
                circles = read()
                size = f"{sum(len(circle.sequence) for circle in circles):,} bases"
                yield {self.status: views.notice(f"Classifying and embedding {size} from {source}…", "busy")}
                results = self.models.run(source, circles, *files)
            except InputError as error:
                yield {self.status: views.status(views.notice(str(error), "error"))}
                return
            yield self._shown(results, files)
        if len(results.circles[0].sequence) <= _MAX_UNASKED_BASES:
            yield from self._explained(results, 0)

    def _shown(self, results: Results, files: tuple[Path, Path]) -> dict[Any, Any]:
        classes = self.models.classifier.classes
        return {
            self.results: results,
            self.status: views.status(views.summary(results, classes)),
            self.overview: views.overview(results, classes),
            self.plot: views.notice("Click a circle to explain it."),
            **{b: gr.update(value=str(file), visible=True) for b, file in zip(self.downloads, files, strict=True)},
        }

    def _clicked(self, results: Results | None, event: gr.EventData) -> Updates:
        if results is None or event.index not in range(len(results.circles)):
            yield {self.plot: views.notice("These results are no longer kept. Classify the input again.", "error")}
        else:
            yield from self._explained(results, event.index)

    def _explained(self, results: Results, index: int) -> Updates:
        circle = results.circles[index]
        slow = " A long circle takes minutes." * (len(circle.sequence) > _MAX_UNASKED_BASES)
        slow = slow or " The first one after a start may take a minute." * self.is_cold
        yield {self.plot: views.notice(f"Explaining {circle.id}…{slow}", "busy")}
        self.is_cold = False
        try:
            yield {self.plot: views.plot(self.models.explain(results, index), results.rows[index].get("note"))}
        except InputError as error:
            yield {self.plot: views.notice(str(error), "error")}


def _mask_section(model: LoadedModel) -> None:
    with quiet():
        fill_mask = FillMaskPipeline(model=model.network, tokenizer=model.tokenizer, device=model.runtime.device)

    def fill(text: str) -> str:
        if text.count(mask := model.tokenizer.mask_token) != 1 or len(text) > _MAX_MASKED_BASES:
            return views.notice(f"Give up to {_MAX_MASKED_BASES:,} bases with one {mask} among them", "error")
        try:
            guesses = [f"{guess['token_str']} ({guess['score']:.1%})" for guess in fill_mask(text)]
        except ValueError as error:
            return views.notice(str(error), "error")
        return views.notice(f"The likeliest bases are {', '.join(guesses)}.")

    example = (widget_example(model.network, model.tokenizer) or {})["text"]
    masked = gr.Textbox(example, label="A sequence with one [MASK]", info="One mask is about 5 bases.", lines=3)
    button, answer = gr.Button("Fill"), gr.HTML()
    button.click(fill, masked, answer, **_IN_TURN)
    masked.change(None, None, answer, js="() => ''")
