"""An outcome as people write it. 1 is success, 0 failure, and between them partial success."""

from contextlib import suppress
from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError

from topawr.support.errors import TopawrError
from topawr.support.texts import is_blank, keyword

# Where other tools put the outcome: in an episode's row of `meta/`, or in a column of its frames.
EPISODE_SUCCESS = "episode_success"
# What a table may call its column of outcomes.
HEADINGS = ("success", "result", "label", "succeeded")
WORDS = {
    **dict.fromkeys(("success", "succeeded", "successful", "pass", "ok"), 1.0),
    **dict.fromkeys(("partial", "suboptimal"), 0.5),
    **dict.fromkeys(("failure", "failed", "fail"), 0.0),
}
_SHARE: TypeAdapter[float] = TypeAdapter(Annotated[float, Field(ge=0, le=1)] | bool)


def parse_outcome(text: str, where: str) -> float | None:
    if is_blank(text):
        return None
    word = keyword(text)
    if word in WORDS:
        return WORDS[word]
    try:
        return float(_SHARE.validate_python(word if word.isalnum() else text.replace(",", ".")))
    except ValidationError as error:
        cause = f"{where}: cannot read the outcome '{text}'."
        raise TopawrError(cause, "Write success, partial, failure, or 0 to 1.") from error


def outcome_if_any(text: str) -> float | None:
    """A word that we do not know is no outcome."""
    with suppress(TopawrError):
        return parse_outcome(text, "")
    return None
