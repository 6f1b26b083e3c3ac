"""A model's folder to the Hub, in one commit."""

import hashlib
import json
import logging
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, ModelInfo, get_token
from huggingface_hub.errors import RepositoryNotFoundError
from huggingface_hub.utils import validate_repo_id

from ..errors import InputError
from ..inference.checkpoint import BUNDLED, load_network, load_tokenizer, reading, require_fitting_tokenizer
from .files import CODE_FILES, RESULT_FILES, RETIRED_FILES, model_files
from .saving import card_of

log = logging.getLogger(__name__)

_MODEL_LINE = re.compile(r"""^model = "[^"]*"  # this (folder, or its|model's) Hub id$""", re.MULTILINE)
_CARD_CHECKSUM = re.compile(r"\n<!-- uploaded by eccdnamamba; sha256 \w+ -->\n?")


@contextmanager
def _talking_to_the_hub(failure: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # the client raises its own errors, its HTTP library's and the system's
        cause = getattr(error, "server_message", None) or str(error).strip().partition("\n")[0] or type(error).__name__
        raise InputError(f"{failure}: {cause}") from None


def _writable_id(repo_id: str) -> str:
    """The repo's full id, if the stored token may write there."""
    with _talking_to_the_hub(f"{repo_id}: cannot publish there"):
        validate_repo_id(repo_id)
        if not get_token():
            raise InputError(f"{repo_id}: no Hub token was found; run `hf auth login`, or set HF_TOKEN")
        user = HfApi().whoami()
    owner, _, name = repo_id.rpartition("/")
    owner = owner or user["name"]
    writable = [user["name"], *(org["name"] for org in user.get("orgs", []) if org.get("roleInOrg") != "read")]
    if owner.lower() not in map(str.lower, writable):
        raise InputError(f"{repo_id}: the token is {user['name']}'s, who cannot write to {owner}")
    token = user.get("auth", {}).get("accessToken", {})
    scopes = token.get("fineGrained", {}).get("scoped")
    scoped_out = scopes is not None and not any("repo.write" in scope.get("permissions", []) for scope in scopes)
    if token.get("role") == "read" or scoped_out:
        raise InputError(f"{repo_id}: the Hub token can only read; make one that can write")
    return f"{owner}/{name}"


def _signed(card: str) -> str:
    """The card with its own checksum in a comment, by which a later push can tell whether it was edited."""
    text = _CARD_CHECKSUM.sub("", card)
    return f"{text}\n<!-- uploaded by eccdnamamba; sha256 {hashlib.sha256(text.encode()).hexdigest()} -->\n"


def _existing(repo_id: str, public: bool, force: bool, card: str | None) -> ModelInfo | None:
    """The repo as it is now, if it exists. One that is public, or whose card would be lost, is refused."""
    api = HfApi()
    with _talking_to_the_hub(f"{repo_id}: cannot publish there"), tempfile.TemporaryDirectory() as cache:
        try:
            repo = api.model_info(repo_id)
        except RepositoryNotFoundError:
            return None
        if not public and not repo.private:
            raise InputError(f"{repo_id}: this repo is public; give --public to publish there, or name a new repo")
        if not force and "README.md" in _file_names(repo):
            there = Path(api.hf_hub_download(repo_id, "README.md", revision=repo.sha, cache_dir=cache)).read_text(
                "utf-8"
            )
            if _signed(there) not in (there, card):
                raise InputError(
                    f"{repo_id}: its card was edited on the Hub, or was not uploaded by this version; "
                    "copy what you want to keep into the finished model's README.md, and run `eccdnamamba push --force`"
                )
    return repo


def _file_names(repo: ModelInfo | None) -> set[str]:
    return {file.rfilename for file in repo.siblings or []} if repo else set()


def check_access(repo_id: str, public: bool, force: bool) -> str:
    """The repo's full id, if a new model could be published there."""
    _existing(full_id := _writable_id(repo_id), public, force, None)
    return full_id


def _anonymous_report(folder: Path) -> dict[str, bytes]:
    """The local report names the samples, so the uploaded one is drawn anew from metrics.json, which does not."""
    from ..reports.score_report import score_report  # matplotlib is slow to import

    with reading(str(folder)):
        run = json.loads((folder / "metrics.json").read_bytes())
    return {"report.html": score_report(run).encode()} if "verdict" in run else {}


def _code_to_add(folder: Path) -> dict[str, Path]:
    """The code files that the folder lacks, or all of them if it was saved before models had their own pipelines."""
    is_outdated = not (folder / "pipelines_eccdnamamba.py").is_file()
    if is_outdated:
        log.info(f"{folder}: its code is an earlier version's, so this version's is uploaded in its place")
    return {name: BUNDLED / name for name in CODE_FILES if is_outdated or not (folder / name).is_file()}


def publish(folder: Path, repo_id: str, public: bool, force: bool) -> str:
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    network, tokenizer = load_network(folder), load_tokenizer(folder)  # so that a broken model is never published
    require_fitting_tokenizer(str(folder), tokenizer, network.config)
    files: dict[str, Path | bytes] = {path.name: path for path in model_files(folder)}
    if missing := {"model.safetensors", "modeling_eccdnamamba.py", "tokenization_eccdnamamba.py"} - set(files):
        raise InputError(f"{folder}: {min(missing)} is missing; save the model and its tokenizer with save_pretrained")
    files |= _code_to_add(folder)
    repo_id = _writable_id(repo_id)
    try:
        card = (folder / "README.md").read_text("utf-8") if "README.md" in files else card_of(network, tokenizer, {})
    except UnicodeDecodeError:
        raise InputError(f"{folder / 'README.md'}: this is not UTF-8 text; save it as UTF-8") from None
    card = _signed(_MODEL_LINE.sub(f"model = {json.dumps(repo_id)}  # this model's Hub id", card))
    if files.pop("report.html", None) and "metrics.json" in files:
        files |= _anonymous_report(folder)
    files["README.md"] = card.encode()
    repo, api = _existing(repo_id, public, force, card), HfApi()
    outdated = _file_names(repo).intersection(RESULT_FILES + RETIRED_FILES) - files.keys()
    with _talking_to_the_hub(f"{repo_id}: the upload failed, and {folder} is whole; try again with `eccdnamamba push`"):
        address = api.create_repo(repo_id, private=not public, exist_ok=True)
        operations: list[Any] = [
            *map(CommitOperationAdd, files, files.values()),
            *map(CommitOperationDelete, sorted(outdated)),
        ]
        api.create_commit(
            repo_id, operations, commit_message="Upload the model", parent_commit=repo.sha if repo else None
        )
    log.info(f"Uploaded {len(files)} files to {address}")
    return str(address)
