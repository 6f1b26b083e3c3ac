"""`push`."""

from pathlib import Path

from ..hub.publishing import publish
from ..options import PushOptions
from . import command


@command
def push(options: PushOptions) -> str:
    """Only the model's own files are uploaded, and the repo's address is returned. A new repo is private by default."""
    return publish(Path(options.folder), options.repo_id, options.public, options.force)
