"""Checks what was read from a card, a plan or a trial log. People edit those files."""

from collections.abc import Collection
from functools import cache
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError, with_config

from topawr.support.errors import first_line


def _whole(value: object) -> object:
    """A table program writes a column of whole numbers as 1.0 if any of its cells is empty."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


Count = Annotated[int, Field(strict=True, ge=0), BeforeValidator(_whole)]
Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Positive = Annotated[Number, Field(gt=0)]

# For a stored dataclass. A misspelt key would otherwise get its default, without a word.
stored = with_config(ConfigDict(extra="forbid"))

_adapter = cache(TypeAdapter)


def one_of(choices: Collection[str]) -> Any:
    return Field(pattern=f"^({'|'.join(choices)})$")


def validated[T](kind: type[T], content: Any) -> T:
    """Raises a `ValueError` of one line, which names the first key that is wrong."""
    try:
        return _adapter(kind).validate_python(content)  # type: ignore[arg-type]
    except ValidationError as error:
        raise ValueError(first_line(error)) from error
