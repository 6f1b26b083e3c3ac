"""`push`: a model's folder to the Hub, in one commit."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from huggingface_hub import CommitOperationAdd, HfApi, get_token
from huggingface_hub.errors import RepositoryNotFoundError
from huggingface_hub.utils import validate_repo_id

from ..errors import InputError
from ..io.options import StrPath
from ..loading import BUNDLED, load_as_saved, load_tokenizer, quiet
from .card import HERE, write_card
from .saving import ENDPOINT_FILES, model_files

log = logging.getLogger(__name__)


@contextmanager
def _talking_to_the_hub(failure: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # the client raises its own errors, its HTTP library's and the system's
        cause = getattr(error, "server_message", None) or str(error).strip().partition("\n")[0] or type(error).__name__
        raise InputError(f"{failure}: {cause}") from None


def check_access(repo_id: str, public: bool) -> str:
    """The repo's full id, if the stored token may write there and the repo is no more public than was asked."""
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
    full_id = f"{owner}/{name}"
    with _talking_to_the_hub(f"{repo_id}: cannot publish there"), suppress(RepositoryNotFoundError):
        if not public and not HfApi().model_info(full_id).private:
            raise InputError(f"{full_id}: this repo is public; give --public to publish there, or name a new repo")
    return full_id


def push(folder: StrPath, repo_id: str, *, public: bool = False) -> str:
    """Upload the weights, tokenizer, code, card and metrics in `folder`, and nothing else. Returns the repo's address.

    A new repo is private unless `public`; an existing one keeps its visibility, and needs `public` if it is public.
    """
    folder = Path(folder)
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    model, tokenizer = load_as_saved(folder), load_tokenizer(folder)  # so that a broken model is never published
    repo_id = check_access(repo_id, public)
    files: dict[str, Path | bytes] = {name: BUNDLED / name for name in ENDPOINT_FILES}
    files |= {path.name: path for path in model_files(folder)}
    if missing := {"model.safetensors", "modeling_eccdnamamba.py", "tokenization_eccdnamamba.py"} - set(files):
        raise InputError(f"{folder}: {min(missing)} is missing; save the model and its tokenizer with save_pretrained")
    if "README.md" in files:
        card = (folder / "README.md").read_text(encoding="utf-8")
    else:
        with quiet():
            card = write_card(model, tokenizer, {})
    files["README.md"] = card.replace(HERE, f"model = {json.dumps(repo_id)}").encode()

    api = HfApi()
    with _talking_to_the_hub(f"{repo_id}: the upload failed, and {folder} is whole; try again with `eccdnamamba push`"):
        address = api.create_repo(repo_id, private=not public, exist_ok=True)
        operations = [CommitOperationAdd(name, content) for name, content in files.items()]
        api.create_commit(repo_id, operations, commit_message="Upload the model")
    log.info(f"Uploaded {len(files)} files to {address}")
    return str(address)
