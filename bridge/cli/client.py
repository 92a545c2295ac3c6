"""Talks to a gateway's admin API. A token goes to one URL alone: no proxy, no redirect."""

import json
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any
from urllib.parse import urlencode, urlsplit

import click

from bridge.cli.display import plain

Json = dict[str, Any]

TOKEN_VARIABLE = "BRIDGE_ADMIN_TOKEN"
ANSWER_SECONDS = 120.0
QUEUED_SECONDS = 60.0


class Client:
    def __init__(self, url: str, tokens: Sequence[str]) -> None:
        """The `tokens` are tried in order."""
        self.url = url
        self._tokens = list(tokens)

    def get(self, path: str, **query: object) -> Json:
        given = urlencode({name: value for name, value in query.items() if value is not None})
        return self._call("GET", f"{path}?{given}", None)

    def pages(self, path: str, **query: object) -> Iterator[Json]:
        yield (page := self.get(path, **query))
        while page["next_cursor"]:
            yield (page := self.get(path, **query, cursor=page["next_cursor"]))

    def command(self, path: str, **body: object) -> Json:
        """Its receipt. The outcome is None if it is still queued after `QUEUED_SECONDS`."""
        deadline = time.monotonic() + QUEUED_SECONDS
        given = {name: value for name, value in body.items() if value is not None}
        receipt = self._call("POST", path, json.dumps(given))
        if receipt["outcome"] is None:
            click.echo("Queued: waiting for the replica that owns it.", err=True)
        while receipt["outcome"] is None and time.monotonic() < deadline:
            receipt |= self.get(f"/commands/{receipt['id']}")
        return receipt

    def _call(self, method: str, path: str, body: str | None) -> Json:
        while self._tokens:
            status, content = self._exchange(method, path, body)
            if status != HTTPStatus.UNAUTHORIZED:
                return self._read(status, content)
            del self._tokens[0]
        raise click.ClickException(
            f"{self.url} refuses the admin token. "
            + (
                f"Correct {TOKEN_VARIABLE}, or unset it."
                if os.environ.get(TOKEN_VARIABLE, "").strip()
                else f"Name its file with -c, or set {TOKEN_VARIABLE}."
            )
        )

    def _exchange(self, method: str, path: str, body: str | None) -> tuple[int, bytes]:
        url = urlsplit(self.url)
        connect = HTTPSConnection if url.scheme == "https" else HTTPConnection
        headers = {"Authorization": f"Bearer {self._tokens[0]}", "Content-Type": "application/json"}
        try:
            with closing(connect(url.netloc, timeout=ANSWER_SECONDS)) as connection:
                connection.request(method, f"{url.path}/admin/v1{path}", body, headers)
                response = connection.getresponse()
                return response.status, response.read()
        except (OSError, HTTPException) as error:
            raise click.ClickException(
                f"no answer from {self.url} ({plain(error)}). Is the gateway running there?"
            ) from None

    def _read(self, status: int, content: bytes) -> Json:
        try:
            answer: Json = dict(json.loads(content))
            if status in (HTTPStatus.OK, HTTPStatus.ACCEPTED):
                return answer
            message = plain(answer["error"])
        except (ValueError, TypeError, KeyError):
            raise click.ClickException(
                f"{self.url} answered {status}, and not as a gateway does. Check the address."
            ) from None
        bad_usage = status == HTTPStatus.BAD_REQUEST
        raise click.UsageError(message) if bad_usage else click.ClickException(message)
