"""Asks for a generated answer, checks its count and range, and asks again. No value is ever made up."""

import re
from collections.abc import Callable, Sequence

from topawr.support.errors import EpisodeError
from topawr.vlm.model import Form, Reel, Turn, Vlm

ATTEMPTS = 3
# One number, then at most a remark: not 40-60%, 3/5, "7 out of 10" or "2 cubes stacked".
_PERCENTAGE = re.compile(r"(\d+(?:\.\d+)?)\s*(?:(?:%|percent)(?!\W*(?:to|or)?\W*\d).*|[.,;]?|\(.*|[.;]\s\D.*)")
_BULLET = r"[ \t*#•>-]*"


def labels(word: str, count: int) -> tuple[str, ...]:
    return tuple(f"{word} {number}" for number in range(1, count + 1))


def numbered_frames(order: Sequence[int]) -> list[str | int]:
    names = labels("Frame", len(order))
    return [part for name, frame in zip(names, order, strict=True) for part in (f"\n{name}:", int(frame))]


def ask_lines(vlm: Vlm, reel: Reel, parts: Sequence[str | int], form: Form) -> list[str]:
    """The text after each of the form's labels."""
    return _ask(vlm, reel, parts, form, str)


def ask_shares(vlm: Vlm, reel: Reel, parts: Sequence[str | int], names: tuple[str, ...]) -> list[float]:
    """A percentage after each label, as a share from 0 to 1."""
    form = Form(names, numeric=True)
    return _ask(vlm, reel, parts, form, _share, _not_fractions)


def _ask[T](
    vlm: Vlm,
    reel: Reel,
    parts: Sequence[str | int],
    form: Form,
    read: Callable[[str], T],
    check: Callable[[list[T]], None] = lambda values: None,
) -> list[T]:
    complaint: list[str] = []
    for attempt in range(ATTEMPTS):
        reply = vlm.generate(reel, [*parts, *complaint], form, attempt)
        try:
            values = [read(line) for line in _lines(reply, form)]
            check(values)
            return values
        except ValueError as error:
            fault = str(error)
            complaint = [f"\nAn earlier answer could not be used: {fault}. Keep exactly to the form."]
    raise _unusable(fault, "Try a stronger model.")


def ask_trained[T](vlm: Vlm, reel: Reel, turn: Turn, read: Callable[[str], T]) -> T:
    """For a model that was trained on one prompt, so it is asked again in the same words. `read` raises ValueError."""
    for attempt in range(ATTEMPTS):
        reply = vlm.chat(reel, turn, attempt)
        try:
            return read(reply)
        except ValueError as error:
            fault = str(error) if reply else f"it is empty, or longer than {turn.most_tokens} tokens"
    raise _unusable(fault, "Check that --model is this reward's own checkpoint.")


def tagged(reply: str, tag: str) -> str:
    """The text in the last <tag>...</tag>."""
    found = re.findall(rf"<{tag}>((?:(?!<{tag}>).)*?)</{tag}>", reply, re.DOTALL)
    if not found:
        raise ValueError(f"it has no <{tag}>")
    return found[-1].strip()


def percentage(text: str, least: float = 0) -> float:
    """One number from `least` to 100, with or without its sign and %, as a share."""
    match = re.fullmatch(r"([+-]?\d+(?:\.\d+)?)\s*%?", text.strip(), re.ASCII)
    if not match or not least <= float(match[1]) <= 100:
        raise ValueError(f"'{text[:30]}' is not a percentage from {least} to 100")
    return float(match[1]) / 100


def _unusable(fault: str, remedy: str) -> EpisodeError:
    return EpisodeError(f"The model gave no usable answer in {ATTEMPTS} attempts: {fault}.", remedy)


def _lines(reply: str, form: Form) -> list[str]:
    """Models decorate their labels with bullets and bold type, and some think aloud first."""
    text = re.sub(r"\*\*|`", "", reply.rpartition("</think>")[2])
    found = []
    for label in form.labels:
        pattern = rf"^{_BULLET}{re.escape(label)}[ \t]*[:=][ \t]*(\S.*?)\s*$"
        values = set(re.findall(pattern, text, re.MULTILINE | re.IGNORECASE))
        if len(values) > 1:
            raise ValueError(f"it has {label} twice")
        found.append(values.pop() if values else None)
    count = found.index(None) if None in found else len(found)
    if count < (form.least or len(form.labels)) or any(found[count:]):
        raise ValueError(f"it has no line for {form.labels[count]}")
    word, _, last = form.labels[-1].rpartition(" ")
    if last.isdigit() and re.search(rf"^{_BULLET}{word} {int(last) + 1}\s*[:=]", text, re.MULTILINE | re.IGNORECASE):
        raise ValueError(f"it has more than {len(form.labels)} lines")
    return [value for value in found if value]


def _share(text: str) -> float:
    match = _PERCENTAGE.fullmatch(text)
    if not match or float(match[1]) > 100:
        raise ValueError(f"'{text[:30]}' is not a percentage from 0 to 100")
    return float(match[1]) / 100


def _not_fractions(shares: list[float]) -> None:
    if max(shares) <= 0.01 and any(0 < share < 0.01 for share in shares):
        raise ValueError("it has fractions, not percentages from 0 to 100")
