"""`push`."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from huggingface_hub import HfApi

from ..hub.bundled_folder import save_bundled_classifier, save_bundled_model
from ..hub.publishing import check_access, publish
from ..inference.bundled_classifier import is_bundled_classifier
from ..inference.checkpoint import BUNDLED
from ..inference.loading import named
from ..options import PushOptions
from ..options.shared import AUTHENTIC
from . import command


@command
def push(options: PushOptions) -> str:
    """Only the model's own files are uploaded, and the repo's address is returned. A new repo is private by default.

    "bundled" uploads the bundled model to `repo_id`, and its classifier to that name followed by "-authentic".
    """
    folder = Path(options.folder)
    if options.folder == "bundled" and not folder.exists():
        return _push_both(options)
    if is_bundled_classifier(options.folder):
        return _push_saved(save_bundled_classifier, options.repo_id, options)
    if (folder / "model.safetensors").resolve() == (BUNDLED / "model.safetensors").resolve():
        return _push_saved(save_bundled_model, options.repo_id, options)
    return publish(folder, options.repo_id, options.public, options.force)


def _push_both(options: PushOptions) -> str:
    """Neither is uploaded unless both may be. Each card links to the other."""
    model_id = check_access(options.repo_id, options.public, options.force)
    classifier_id = check_access(f"{model_id}-{AUTHENTIC}", options.public, options.force)
    hub = HfApi().endpoint
    links = [("A classifier that is built on it", classifier_id, f"{hub}/{classifier_id}")]
    address = _push_saved(save_bundled_model, model_id, options, links=links)
    links = [("Its encoder", model_id, f"{hub}/{model_id}")]
    _push_saved(save_bundled_classifier, classifier_id, options, links=links, base_model=model_id)
    return address


def _push_saved(save: Callable[..., None], repo_id: str, options: PushOptions, **notes: Any) -> str:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, named(folder, str(options.folder)):
        save(Path(folder), **notes)
        return publish(Path(folder), repo_id, options.public, options.force)
