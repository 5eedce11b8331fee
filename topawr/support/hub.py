"""What every use of the Hugging Face Hub shares."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import httpx
from huggingface_hub import HfApi

from topawr.support.errors import TopawrError, first_line

_LOG_IN = "Check the id and the connection. A private repository, or a push, needs `hf auth login`."
# Caches, locks and half-written files. The Hub refuses a whole commit that has a path under .cache/.
_HIDDEN = (".*", "*/.*", "*__pycache__/*")


@contextmanager
def hub_errors(what: str, advice: str = "", usual_remedy: str = _LOG_IN) -> Iterator[None]:
    """`what` failed, if the block does. `advice` is added to the remedy."""
    try:
        yield
    except (OSError, ValueError, KeyError, RuntimeError, httpx.HTTPError) as error:
        # Xet, the Hub's fast way of transfer, raises a plain RuntimeError. Some firewalls block it.
        xet = "If it fails again, set HF_HUB_DISABLE_XET=1." if isinstance(error, RuntimeError) else ""
        remedy = " ".join(filter(None, (usual_remedy, advice, xet)))
        raise TopawrError(f"{what}: {first_line(error)}.", remedy) from error


def require_private(repo_id: str, kind: str) -> None:
    """Raises if it exists and is public. Asking the Hub to create it as private would leave it public."""
    api = HfApi()
    if api.repo_exists(repo_id, repo_type=kind) and not api.repo_info(repo_id, repo_type=kind).private:
        public = " To publish the policy there, add --policy.private=false." if kind == "model" else ""
        raise TopawrError(
            f"'{repo_id}' is already on the Hub, and is public. Nothing was uploaded, since this push is private.",
            f"Use a new id, or make that repository private in its settings on the Hub.{public}",
        )


def upload_folder(
    repo_id: str, kind: str, folder: Path, card: str, private: bool = True, leave_out: Sequence[str] = ()
) -> str:
    """First `card` as its README, then the files that are not hidden. Returns the repository's address."""
    api = HfApi()
    address = api.create_repo(repo_id, repo_type=kind, private=private, exist_ok=True)
    repo_id = repo_id if "/" in repo_id else address.repo_id
    if private:
        require_private(repo_id, kind)
    api.upload_file(repo_id=repo_id, repo_type=kind, path_or_fileobj=card.encode(), path_in_repo="README.md")
    ignored = ["README.md", *_HIDDEN, *leave_out]
    api.upload_folder(repo_id=repo_id, repo_type=kind, folder_path=folder, ignore_patterns=ignored)
    return str(address)
