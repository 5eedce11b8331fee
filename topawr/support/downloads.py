"""Models' files from the Hub. Its library would begin a download that cannot fit, so the size is checked first."""

import json
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from huggingface_hub import constants, get_hf_file_metadata, hf_hub_download, hf_hub_url, try_to_load_from_cache
from huggingface_hub.errors import EntryNotFoundError, RemoteEntryNotFoundError

from topawr.support.console import note
from topawr.support.errors import TopawrError
from topawr.support.files import free_bytes
from topawr.support.hub import hub_errors

_WEIGHTS = "model.safetensors"


def download(model: str, *files: str) -> list[Path]:
    """Their places in the Hub's cache. The Hub's library shows a bar for each that it has to fetch."""
    with _explained(model):
        _announce(model, [name for name in files if not isinstance(try_to_load_from_cache(model, name), str)])
        return [Path(hf_hub_download(model, name)) for name in files]


def download_weights(model: str) -> None:
    """Of a `transformers` model, unless it is a folder. Weights in an older format are left to `transformers`."""
    if Path(model).expanduser().is_dir():
        return
    files = [_WEIGHTS]
    with _explained(model), suppress(EntryNotFoundError):  # only a large model has an index of its parts
        index = json.loads(Path(hf_hub_download(model, f"{_WEIGHTS}.index.json")).read_bytes())
        files = sorted(set(index["weight_map"].values()))
    try:
        download(model, *(name for name in files if try_to_load_from_cache(model, name) is None))
    except TopawrError as error:
        if not isinstance(error.__cause__, RemoteEntryNotFoundError):
            raise


def hide_loading_bars() -> None:
    """`transformers` has `disable_progress_bar()` for this, but that hides the Hub's bars too."""
    from transformers.utils.logging import set_tqdm_hook

    set_tqdm_hook(lambda make, arguments, options: make(*arguments, **options | {"disable": True}))


def _announce(model: str, absent: Sequence[str]) -> None:
    if not absent:
        return
    size = sum(get_hf_file_metadata(hf_hub_url(model, name)).size or 0 for name in absent)
    cache = Path(constants.HF_HUB_CACHE)
    if size > (free := free_bytes(cache)):
        raise TopawrError(
            f"{model} is a download of {_amount(size)}, but {cache} has only {_amount(free)} free.",
            "Free some space, or set HF_HOME to a folder on another disk.",
        )
    note(f"Downloading {model} ({_amount(size)}) to {cache}. This happens only once.")


def _amount(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"


def _explained(model: str) -> AbstractContextManager[None]:
    remedy = "Its first use needs a connection. Check that and the free space, and run again."
    return hub_errors(f"Cannot download {model}", usual_remedy=remedy)
