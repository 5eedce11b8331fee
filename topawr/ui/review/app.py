"""The server's routes. No request names a file: episodes and cameras go by number."""

import base64
import json
import re
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from functools import lru_cache, partial
from pathlib import Path
from typing import Annotated

from fastapi import Body, FastAPI, Request
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse, PlainTextResponse, Response

from topawr.data.choose import as_ranges
from topawr.support.errors import TopawrError
from topawr.ui.page import render
from topawr.ui.review.changes import Change
from topawr.ui.review.endings import last_frame
from topawr.ui.review.exports import Exporter, Exports
from topawr.ui.review.media import FirstFrames, Videos, camera_motion
from topawr.ui.review.recorded import recorded
from topawr.ui.review.session import Session
from topawr.ui.review.view import View

# Any port: a tunnel may have another than ours.
_OWN_NAMES = ("127.0.0.1", "localhost", "::1")
_MOST_OVERLAID = 300
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; style-src 'unsafe-inline'; "
    "frame-ancestors 'none'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def make_app(session: Session, folder: Path, export: Exporter, token: str) -> FastAPI:
    """`folder` is for the videos that it prepares."""
    app = FastAPI(openapi_url=None, telemetry={"tracing": False, "metrics": False, "logs": False})
    videos, exports = Videos(folder), Exports(session, export)
    app.middleware("http")(partial(_only_own_page, token))
    app.exception_handler(TopawrError)(_explained)

    @lru_cache(maxsize=1)
    def first_frames(view: View) -> FirstFrames:
        return FirstFrames(view.dataset)

    @app.get("/")
    def page() -> Response:
        return HTMLResponse(render("review.html", token=token).encode(errors="replace"))

    @app.get("/review.js")
    def script() -> Response:
        return Response(render("review.js"), media_type="text/javascript")

    @app.get("/overview")
    def changed(since: str = "") -> Response:
        return Response(status_code=204) if since == session.current()[2] else _Json(session.overview())

    @app.get("/{dataset}/episodes/{episode}")
    def detail(dataset: str, episode: int) -> Response:
        view = session.view_of(dataset, episode)
        return _Json(view.detail(view.episodes[episode], session.current()[1]))

    @app.get("/{dataset}/episodes/{episode}/joints")
    def joints(dataset: str, episode: int) -> Response:
        view = session.view_of(dataset, episode)
        return _Json(recorded(view.dataset, view.episodes[episode]))

    @app.get("/{dataset}/episodes/{episode}/{camera}.mp4")
    def video(dataset: str, episode: int, camera: int, converted: bool = False) -> Response:
        view = session.view_of(dataset, episode)
        return FileResponse(videos.file(dataset, view.dataset, view.episodes[episode], _key(view, camera), converted))

    @app.get("/{dataset}/episodes/{episode}/{camera}.jpg")
    def first_frame(dataset: str, episode: int, camera: int) -> Response:
        view = session.view_of(dataset, episode)
        return Response(first_frames(view).jpeg(episode, _key(view, camera)), media_type="image/jpeg")

    @app.get("/{dataset}/episodes/{episode}/ending/{camera}.jpg")
    def ending(dataset: str, episode: int, camera: int) -> Response:
        view = session.view_of(dataset, episode)
        return Response(last_frame(view.dataset, view.episodes[episode], _key(view, camera)), media_type="image/jpeg")

    @app.get("/{dataset}/stillest-camera")
    def stillest_camera(dataset: str) -> Response:
        view = session.view_of(dataset)
        return _Json(
            min(range(len(view.cameras)), key=lambda n: camera_motion(view.dataset, view.cameras[n]), default=0)
        )

    @app.get("/{dataset}/starts/{camera}")
    def starts(dataset: str, camera: int) -> Response:
        view, marks = session.view_of(dataset), session.current()[1]
        kept = [index for index in view.episodes if not (index in marks and marks[index].is_bad)]
        chosen = kept[:: 1 + len(kept) // _MOST_OVERLAID]
        picture, used = first_frames(view).overlaid(chosen, _key(view, camera))
        address = f"data:image/jpeg;base64,{base64.b64encode(picture).decode()}"
        return _Json({"picture": address, "count": len(used), "others": as_ranges(set(chosen) - set(used))})

    @app.post("/{dataset}/marks")
    def mark(dataset: str, change: Annotated[Change, Body()]) -> Response:
        before, after = session.change(dataset, change)
        return _Json({"before": asdict(before), "after": asdict(after), "overview": session.overview()})

    @app.post("/{dataset}/export")
    def exported(dataset: str, dry_run: Annotated[bool, Body(embed=True)]) -> Response:
        summary, is_written = exports.run(dataset, dry_run)
        return _Json({"summary": summary, "is_written": is_written})

    return app


class _Json(JSONResponse):
    def render(self, content: object) -> bytes:
        """As ASCII, since a task's text may hold half a character."""
        return json.dumps(content, separators=(",", ":"), allow_nan=False).encode()


def _key(view: View, camera: int) -> str:
    if not 0 <= camera < len(view.cameras):
        raise TopawrError(f"The dataset has no camera {camera}.", "Reload the page.")
    return view.cameras[camera]


async def _only_own_page(token: str, request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
    """Other accounts can send requests here, and so can any site that the user visits, even under its own name.

    The token is in every address, and in no cookie: a browser gives a cookie to the servers on all ports.
    """
    host, headers = request.headers.get("host", ""), request.headers
    has_token = secrets.compare_digest(request.query_params.get("token", "").encode(errors="replace"), token.encode())
    is_foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site") and request.url.path != "/"
    is_foreign |= request.method not in ("GET", "HEAD") and headers.get("origin") != f"http://{host}"
    if not has_token or is_foreign or re.sub(r":\d+$", "", host).strip("[]") not in _OWN_NAMES:
        return PlainTextResponse("Open the whole address that `topawr review` printed, with its ?token=", 403)
    response = await answer(request)
    response.headers.update(_HEADERS)
    return response


def _explained(request: Request, error: TopawrError) -> Response:
    return _Json({"error": error.cause, "remedy": error.remedy}, 409)
