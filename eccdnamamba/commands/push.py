"""`push`."""

import tempfile
from pathlib import Path

from ..hub.bundled_folder import save_bundled_classifier
from ..hub.publishing import publish
from ..inference.bundled_classifier import is_bundled_classifier
from ..inference.loading import named
from ..options import PushOptions
from . import command


@command
def push(options: PushOptions) -> str:
    """Only the model's own files are uploaded, and the repo's address is returned. A new repo is private by default."""
    if not is_bundled_classifier(options.folder):
        return publish(Path(options.folder), options.repo_id, options.public, options.force)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, named(folder, str(options.folder)):
        save_bundled_classifier(Path(folder))
        return publish(Path(folder), options.repo_id, options.public, options.force)
