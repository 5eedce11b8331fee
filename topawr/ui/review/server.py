"""Serves the page on this machine alone, from a thread."""

import os
import socket
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import uvicorn

from topawr.support.console import warn
from topawr.support.errors import TopawrError
from topawr.ui.review.app import Exporter, make_app
from topawr.ui.review.session import Session

LOOPBACK, USUAL_PORT = "127.0.0.1", 8765
_REST_S = 0.02


class Server:
    def __init__(self, session: Session, port: int | None, export: Exporter) -> None:
        """Without a `port`, it takes the usual one, or else any that is free."""
        listener, folder = _listen(port), tempfile.TemporaryDirectory(prefix="topawr-", ignore_cleanup_errors=True)
        self.port: int = listener.getsockname()[1]
        app = make_app(session, Path(folder.name), export)
        self._stopped = threading.Event()
        self._server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=2, ws="none"))

        def serve() -> None:
            with listener, folder:
                self._server.run([listener])

        self._thread = threading.Thread(target=serve, daemon=True)
        self._thread.start()
        self._reader = threading.Thread(target=self._read_all, args=[session], daemon=True)
        self._reader.start()

    def wait(self) -> None:
        """Until Ctrl-C, or `stop`."""
        with suppress(KeyboardInterrupt):
            while self._thread.is_alive():
                time.sleep(0.2)
        self.stop()

    def stop(self) -> None:
        self._server.should_exit = True
        self._stopped.set()
        self._thread.join()
        self._reader.join()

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
