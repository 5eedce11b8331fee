"""Serves the page on this machine alone, from a thread."""

import os
import socket
import tempfile
import threading
import time
import webbrowser
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import uvicorn

from topawr.support.console import warn
from topawr.support.errors import TopawrError
from topawr.ui.review.app import make_app
from topawr.ui.review.exports import Exporter
from topawr.ui.review.session import Session
from topawr.ui.review.token import review_token, write_private

LOOPBACK, USUAL_PORT = "127.0.0.1", 8765
_REST_S, _OPENING_S = 0.02, 60


class Server:
    def __init__(self, session: Session, port: int | None, export: Exporter) -> None:
        """Without a `port`, it takes the usual one, or else any that is free."""
        listener, folder = _listen(port), tempfile.TemporaryDirectory(prefix="topawr-", ignore_cleanup_errors=True)
        self.port: int = listener.getsockname()[1]
        token = review_token()
        self.url = f"http://{LOOPBACK}:{self.port}/?token={token}"
        app = make_app(session, Path(folder.name), export, token)
        self._stopped = threading.Event()
        config = uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=2, ws="none")
        self._server = uvicorn.Server(config)

        def serve() -> None:
            with listener, folder:
                self._server.run([listener])

        self._threads = [_started(serve), _started(self._read_all, session)]

    def open_in_browser(self) -> None:
        """By way of a file that only this user can read, since all accounts see the words that start a program.

        The file is in the home folder, the one place that a browser installed as a snap may read.
        """

        def open_for_a_while() -> None:
            page = f'<meta http-equiv="refresh" content="0; url={self.url}"><a href="{self.url}">topawr review</a>'
            with suppress(OSError):  # the address is printed anyway
                file = write_private(Path.home(), page, ".html")
                _started(webbrowser.open, file.as_uri())
                self._stopped.wait(_OPENING_S)
                file.unlink()

        self._threads.append(_started(open_for_a_while))

    def wait(self) -> None:
        """Until Ctrl-C, or `stop`."""
        with suppress(KeyboardInterrupt):
            while self._threads[0].is_alive():
                time.sleep(0.2)
        self.stop()

    def stop(self) -> None:
        self._server.should_exit = True
        self._stopped.set()
        for thread in self._threads:
            thread.join()

    def _read_all(self, session: Session) -> None:
        """With rests, since Python's threads take turns, and the page's requests come first."""
        while not self._stopped.wait(1):
            try:
                for _ in session.read_all():
                    if self._stopped.wait(_REST_S):
                        return
            except TopawrError as error:  # as when the Hub cannot be reached
                warn(f"The labels are not yet checked against the videos. {error.cause}")
                self._stopped.wait(60)


def _started(work: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


def _listen(port: int | None) -> socket.socket:
    if port is not None and not 0 <= port < 2**16:
        raise TopawrError(f"--port is {port}.", "Give a number from 1024 to 65535, or leave it out.")
    try:
        return socket.create_server((LOOPBACK, USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listen(0)
        cause = f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}."
        raise TopawrError(cause, "Give another --port, or leave it out.") from error
