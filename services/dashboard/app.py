"""The routes. No path is ever made from a request: files are looked up by name or by id."""

from __future__ import annotations

import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import msgspec
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, Response
from starlette.routing import Route

from accelbench import results_folder
from accelbench.client.address import Address
from accelbench.errors import InputError

from . import assets
from .documents import Documents
from .library import Library
from .live import Live

_JSON = "application/json"


def make_app(library: Library, remote: Address | None) -> Starlette:
    page, script, static = assets.page(from_disk=False), assets.script(), assets.static_files()
    live = Live(remote) if remote else None
    documents: Documents | None = None
    building = threading.Lock()  # One at a time, so that many readers take no more memory than one.

    def index(_: Request) -> Response:
        return HTMLResponse(page)

    def pages(_: Request) -> Response:
        return Response(script, media_type="text/javascript")

    def static_file(request: Request) -> Response:
        if (path := static.get(request.path_params["name"])) is None:
            raise HTTPException(404)
        response = FileResponse(path, stat_result=path.stat())
        if request.headers.get("if-none-match") == response.headers["etag"]:
            return Response(status_code=304)
        return response

    def current() -> Documents:
        nonlocal documents
        snapshot = library.snapshot()
        if documents is None or documents.snapshot is not snapshot:
            documents = Documents(snapshot, library.folder.name, remote and remote.label)
        return documents

    def document(request: Request) -> Response:
        if (name := request.path_params["name"]) == "summary":  # Every page asks for it first.
            library.refresh()
        with building:
            return Response(current().get(name), media_type=_JSON)

    def trace(request: Request) -> Response:
        with building:
            if (encoded := current().trace(request.path_params["key"])) is None:
                raise HTTPException(404)
        return Response(encoded, media_type=_JSON)

    def report(request: Request) -> Response:
        try:
            source = library.snapshot().sources[request.path_params["key"]]
            path = results_folder.checked_path(source)
        except (KeyError, InputError):
            raise HTTPException(404) from None
        return FileResponse(path, media_type=_JSON, filename=f"{request.path_params['key']}.json")

    async def queue(_: Request) -> Response:
        absent = {"problem": "No daemon is watched. Start `bench visualize` with --remote BOARD."}
        return Response(
            msgspec.json.encode(await live.look() if live else absent), media_type=_JSON
        )

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        yield
        if live:
            live.close()

    routes = [
        Route("/", index),
        Route("/index.html", index),
        Route("/static/pages.js", pages),
        Route("/static/{name}", static_file),
        Route("/data/live.json", queue),
        Route("/data/{name}.json", document),
        Route("/reports/{key}-trace.json", trace),
        Route("/reports/{key}.json", report),
    ]
    return Starlette(routes=routes, lifespan=lifespan)
