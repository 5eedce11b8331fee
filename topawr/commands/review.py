"""`topawr review`: a page on this machine on which to watch episodes and mark them."""

import os
import sys
from dataclasses import InitVar, dataclass
from functools import partial
from pathlib import Path

from topawr.data.dataset import open_dataset
from topawr.data.profile import DatasetProfile, dataset_profile
from topawr.support import workspace
from topawr.support.console import note
from topawr.support.files import shown
from topawr.support.result import Result
from topawr.ui.review.server import LOOPBACK, Server
from topawr.ui.review.session import Session
from topawr.ui.review.view import View


@dataclass
class ReviewResult(Result):
    url: str
    port: int
    repo_id: str
    # The label file, if there is one, and the file in which marks are saved.
    labels: Path | None
    marks: Path
    server: InitVar[Server]

    def __post_init__(self, server: Server) -> None:
        self._server = server

    def wait(self) -> None:
        """Serve until Ctrl-C."""
        self._server.wait()

    def stop(self) -> None:
        self._server.stop()

    def _pictures(self) -> str:
        return f'<a href="{self.url}" target="_blank">Open the page</a>'

    def summary(self) -> str:
        lines = [
            f"Reviewing {self.repo_id} at {self.url}",
            f"  Each mark is saved at once, in {shown(self.marks)}. Ctrl-C stops the page.",
        ]
        if "SSH_CONNECTION" in os.environ:
            lines.append(
                f"  First run this on your own computer: ssh -N -L {self.port}:{LOOPBACK}:{self.port} USER@HOST"
            )
        return "\n".join([*lines, "Next: open that address, and mark the bad episodes"])


def review(
    repo_id: str | Path | None = None,
    *,
    root: str | Path | None = None,
    labels: str | Path | None = None,
    port: int | None = None,
    browser: bool = True,
    wait: bool = True,
) -> ReviewResult:
    """Serve the page until Ctrl-C. With `wait=False`, as in a notebook, it returns and serves until `stop()`."""
    profile = dataset_profile(repo_id, root, workspace.recent("recording", "labels"))
    session = Session(open_dataset(profile.repo_id, profile.root), labels, profile.outcomes)
    server, view = Server(session, port, partial(_export, profile)), session.current()[0]
    result = ReviewResult(
        server.url, server.port, view.dataset.repo_id, view.label_file, session.marks_file.path, server
    )
    # Without a screen, Linux would start a text browser in this terminal.
    if browser and (sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} & os.environ.keys()):
        server.open_in_browser()
    if wait:
        note(result.summary())
        result.wait()
    return result


def _export(profile: DatasetProfile, view: View, dry_run: bool) -> tuple[str, Path]:
    from topawr.commands.export import export_profile  # the page starts sooner without it

    served = DatasetProfile(view.dataset.repo_id, view.dataset.root, outcomes=profile.outcomes)
    result = export_profile(served, labels=view.label_file, dry_run=dry_run)
    lines = [line for line in result.summary(True).splitlines() if "--dry-run" not in line]  # here it is a button
    return "\n".join(lines), result.root
