"""Serves the console: fixed files that hold no data, and may load nothing from elsewhere."""

from pathlib import Path

from aiohttp import web

_STATIC = Path(__file__).parent / "static"
_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"  # the browser itself refuses innerHTML
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


def routes() -> list[web.RouteDef]:
    return [
        _route("/", _STATIC / "index.html", "text/html"),
        *(
            _route(f"/console/{file.relative_to(_STATIC).as_posix()}", file, _TYPES[file.suffix])
            for file in sorted(_STATIC.rglob("*"))
            if file.suffix in _TYPES
        ),
    ]


def _route(path: str, file: Path, content_type: str) -> web.RouteDef:
    body = file.read_bytes()

    async def serve(request: web.Request) -> web.Response:
        return web.Response(body=body, content_type=content_type, charset="utf-8", headers=_HEADERS)

    return web.get(path, serve)
