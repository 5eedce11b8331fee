"""The page's Export. It remembers what it wrote, so that a closed dialog or a reload never leads to a second copy."""

import threading
from collections.abc import Callable
from pathlib import Path

from topawr.support.files import shown
from topawr.ui.review.session import Session
from topawr.ui.review.view import View

# Exports the view's dataset, or with `dry_run` only plans that. It gives a summary, and the new folder.
type Exporter = Callable[[View, bool], tuple[str, Path]]


class Exports:
    def __init__(self, session: Session, export: Exporter) -> None:
        self._session, self._export, self._lock = session, export, threading.Lock()
        # Of the latest one that was written: what it was made from, its summary and its folder.
        self._written: tuple[object, str, Path] | None = None

    def run(self, dataset: str, dry_run: bool) -> tuple[str, bool]:
        """Return the summary, and whether the dataset is written. If one is being written, it waits for that."""
        with self._lock:
            view, inputs, earlier = self._session.view_of(dataset), self._session.inputs(), ""
            if self._written and self._written[2].is_dir():
                written_from, summary, folder = self._written
                if written_from == inputs:
                    return summary, True
                earlier = f"Your earlier export stays in {shown(folder)}. The marks or labels have changed since.\n\n"
            summary, folder = self._export(view, dry_run)
            if dry_run:
                return earlier + summary, False
            self._written = inputs, summary, folder
            return summary, True
