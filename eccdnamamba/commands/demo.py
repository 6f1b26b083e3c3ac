"""`demo`: serve the web app, or write it as a folder for a Space."""

import logging
from importlib.util import find_spec
from pathlib import Path

from ..errors import InputError
from ..hub.space import write_space
from ..inference.checkpoint import refuse_external
from ..inference.loading import load
from ..io import folder_output
from ..modeling_eccdnamamba import BiMambaForMaskedLM
from ..options import DemoOptions
from ..options.shared import AUTHENTIC
from . import command

log = logging.getLogger(__name__)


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
        from .demo_app.layout import Models, serve  # Gradio is slow to import

        serve(Models(model, classifier or load(AUTHENTIC)), options.host, options.port)
        return
    if any(Path(options.space).glob("[!.]*")):
        raise InputError(f"{options.space}: this folder is not empty; choose a new one for the Space")
    with folder_output(options, (), None) as output:
        write_space(output.path, model, classifier)
    upload = f"hf upload OWNER/NAME {options.space} --repo-type space --private"
    log.info(f"Wrote the Space to {options.space}; publish it with `{upload}`")
