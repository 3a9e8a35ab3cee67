"""The web side of the explorer: routes, the token, and a server on loopback.

Every address begins with the run's token, so the page's relative links carry it. A cookie would
also be sent to every other local port. The page never names a path on this machine.
"""

import inspect
import io
import secrets
import socket
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from flask import Flask, Response, abort, jsonify, render_template, request, send_file
from werkzeug.exceptions import HTTPException
from werkzeug.serving import WSGIRequestHandler, make_server

from dclassify.engine import ClusterError
from dclassify.explorer.page import Page
from dclassify.explorer.saving import ModelFile

HOST = "127.0.0.1"
MOST_REQUEST_BYTES = 2**24
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def create_app(page: Page, token: str, out: ModelFile | None, finished: threading.Event) -> Flask:
    app = Flask(__name__, static_url_path=f"/{token}/static")
    app.config.update(TRUSTED_HOSTS=[HOST, "localhost"], MAX_CONTENT_LENGTH=MOST_REQUEST_BYTES)
    app.json.sort_keys = False  # type: ignore[attr-defined]
    _guard(app, token)

    def state() -> dict[str, Any]:
        return page.state() | {"out": out and str(out)}

    @app.get(f"/{token}/")
    def index() -> str:
        return render_template(f"{page.kind}.html", kind=page.kind)

    @app.get(f"/{token}/state")
    def current_state() -> dict[str, Any]:
        with page.lock:
            return state()

    @app.post(f"/{token}/view/<name>")
    def view(name: str) -> Any:
        with page.lock:
            return _call(page, page.views(), name)

    @app.post(f"/{token}/edit/<name>")
    def edit(name: str) -> dict[str, Any]:
        with page.lock:
            _call(page, page.edits(), name)
            page.version += 1
            return state()

    @app.post(f"/{token}/save")
    def save_model() -> dict[str, Any]:
        with page.lock:
            _arguments(page)
            (out or abort(404)).save(page.model)
            page.mark_saved()
            return state()

    @app.post(f"/{token}/download/<name>")
    def download(name: str) -> Response:
        with page.lock, tempfile.TemporaryDirectory() as folder:
            _arguments(page)
            write = page.downloads().get(name) or abort(404)
            write(Path(folder, name))
            content = io.BytesIO(Path(folder, name).read_bytes())
        return send_file(content, as_attachment=True, download_name=name)

    @app.post(f"/{token}/finish")
    def finish() -> Response:
        response = jsonify({})
        response.call_on_close(finished.set)
        return response

    return app


def _guard(app: Flask, token: str) -> None:
    @app.before_request
    def require_token() -> None:
        if not secrets.compare_digest(request.path.split("/")[1].encode(), token.encode()):
            abort(403, "Open the whole address that the explorer printed when it started.")

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response

    @app.errorhandler(HTTPException)
    def refuse(error: HTTPException) -> tuple[dict[str, Any], int]:
        return {"error": error.description}, error.code or 500

    @app.errorhandler(ValueError)
    @app.errorhandler(OSError)
    @app.errorhandler(ClusterError)
    def explain(error: Exception) -> tuple[dict[str, Any], int]:
        return {"error": str(error)}, 400


def _arguments(page: Page) -> dict[str, Any]:
    """A request names the version that it was made from, since node numbers change."""
    arguments = request.get_json()
    if not isinstance(arguments, dict) or arguments.pop("version", None) != page.version:
        abort(409, "The model was changed in another tab. This tab now shows it: try again.")
    return arguments


def _call(page: Page, functions: Mapping[str, Callable[..., Any]], name: str) -> Any:
    function, arguments = functions.get(name) or abort(404), _arguments(page)
    try:
        inspect.signature(function).bind(**arguments)
    except TypeError as error:
        abort(400, f"{name}: {error}.")
    return function(**arguments)


def listen(port: int) -> socket.socket:
    try:
        return socket.create_server((HOST, port))
    except OSError as error:
        raise OSError(f"Port {port} is in use or not allowed. Choose another.") from error


class _Unlogged(WSGIRequestHandler):
    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """A log of the addresses would repeat the token."""


@contextmanager
def serving(app: Flask, listener: socket.socket) -> Iterator[None]:
    server = make_server(HOST, 0, app, True, request_handler=_Unlogged, fd=listener.fileno())
    thread = threading.Thread(target=server.serve_forever, args=[0.1], daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.shutdown()
        thread.join()
