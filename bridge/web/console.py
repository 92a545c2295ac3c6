"""Serves the console: fixed files that hold no data, and may load nothing from elsewhere."""

from importlib.resources import files

from aiohttp import web

_FILES = {  # by path: the file and its type
    "/": ("index.html", "text/html"),
    "/console/style.css": ("style.css", "text/css"),
    "/console/icon.svg": ("icon.svg", "image/svg+xml"),
    "/console/main.js": ("main.js", "text/javascript"),
    "/console/api.js": ("api.js", "text/javascript"),
    "/console/dom.js": ("dom.js", "text/javascript"),
    "/console/views.js": ("views.js", "text/javascript"),
}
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
    return [_route(path, *file) for path, file in _FILES.items()]


def _route(path: str, name: str, content_type: str) -> web.RouteDef:
    body = files("bridge.web").joinpath("static", name).read_bytes()

    async def serve(request: web.Request) -> web.Response:
        return web.Response(body=body, content_type=content_type, charset="utf-8", headers=_HEADERS)

    return web.get(path, serve)
