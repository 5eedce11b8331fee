"""What every use of the Hugging Face Hub shares."""

from collections.abc import Iterator
from contextlib import contextmanager

import httpx

from topawr.support.errors import TopawrError, first_line

_LOG_IN = "Check the id and the connection. A private repository, or a push, needs `hf auth login`."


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
