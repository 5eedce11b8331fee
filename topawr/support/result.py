"""How a command's result shows itself in a notebook."""

from contextlib import suppress
from dataclasses import asdict, fields, is_dataclass
from html import escape
from typing import Any

from topawr.support.console import printable
from topawr.support.errors import TopawrError

_MOST_ROWS = 60


class Result:
    """The base of the dataclasses that the commands return."""

    def summary(self) -> str:
        """The text that the command line prints."""
        raise NotImplementedError

    def _pictures(self) -> str:
        """As HTML, to go below the summary."""
        return ""

    def _repr_html_(self) -> str:
        values = {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]
        tables = [_table(name, x) for name, x in values.items() if isinstance(x, list) and x and is_dataclass(x[0])]
        pictures = ""
        with suppress(TopawrError):  # they are drawn from files, which may be gone by now
            pictures = self._pictures()
        text = f'<pre style="white-space: pre-wrap">{escape(printable(self.summary()))}</pre>'
        # Without these classes, a notebook takes the text between two dollar signs for a formula.
        return f'<div class="tex2jax_ignore mathjax_ignore">{text}{pictures}{"".join(tables)}</div>'


def _table(name: str, rows: list[Any]) -> str:
    import pandas as pd  # only a notebook pays for it

    table = pd.json_normalize([asdict(row) for row in rows], max_level=0).to_html(index=False, max_rows=_MOST_ROWS)
    return f"<details><summary>{name} ({len(rows)})</summary>{table}</details>"
