"""Uploads an export to the Hub. Its README goes first and its tag last, so an unfinished push can be recognised."""

from pathlib import Path
from tempfile import TemporaryDirectory

from huggingface_hub import HfApi, hf_hub_download

from topawr.support.errors import TopawrError
from topawr.support.hub import hub_errors, require_private, upload_folder

# LeRobot finds a dataset's format by this tag, and refuses one without it.
_TAG = "v3.0"
_CARD = "README.md"
# What the Hub's website puts in a new repository.
_NO_DATA = {".gitattributes", _CARD}


def require_room(repo_id: str, card: str) -> None:
    """Raises unless the id is free, or holds an unfinished push whose README has the text `card`."""
    api = HfApi()
    with hub_errors(f"Cannot push to the dataset '{repo_id}' on the Hub"):
        api.whoami()
        if not api.repo_exists(repo_id, repo_type="dataset"):
            return
        files = set(api.list_repo_files(repo_id, repo_type="dataset"))
        if files - _NO_DATA and not (_CARD in files and _is_unfinished(repo_id, card)):
            cause = f"The Hub already has a dataset '{repo_id}'."
            raise TopawrError(cause, "Nothing is ever overwritten: use a new id.")
        require_private(repo_id, "dataset")


def push_dataset(repo_id: str, folder: Path) -> str:
    """As a private dataset. Returns its address."""
    card = (folder / _CARD).read_text("utf-8")
    require_room(repo_id, card)
    with hub_errors(f"{folder} is saved, but cannot be pushed to '{repo_id}'", "Then run the same command again."):
        address = upload_folder(repo_id, "dataset", folder, card)
        HfApi().create_tag(repo_id, tag=_TAG, repo_type="dataset")
    return address


def _is_unfinished(repo_id: str, card: str) -> bool:
    if any(tag.name == _TAG for tag in HfApi().list_repo_refs(repo_id, repo_type="dataset").tags):
        return False
    with TemporaryDirectory() as scratch:
        file = hf_hub_download(repo_id, _CARD, repo_type="dataset", local_dir=scratch)
        return card in Path(file).read_text("utf-8", errors="replace")
