"""What an HTTP server's answer, or the lack of one, means for a delivery. Agents share it."""

from collections.abc import Iterable
from functools import lru_cache

from yarl import URL

from bridge.config import EndpointSettings
from bridge.delivery.kind import Answer, AttemptOutcome
from bridge.http import Access, HttpError, Pool, Pools, Response
from bridge.http.excerpts import Scrubber
from bridge.task import Blocked
from bridge.tls import TlsError, shared_context

LONGEST_RETRY_AFTER = 3_600.0

_OUTCOMES: dict[int, AttemptOutcome] = {
    **dict.fromkeys(range(200, 300), "delivered"),
    410: "gone",
    429: "unavailable",
    502: "unavailable",
    503: "unavailable",
    504: "unavailable",
}
_REDIRECTS = (
    "The receiver redirects, and redirects are never followed. If the new address is right, "
    "make it the endpoint's URL."
)

_recent_scrubber = lru_cache(64)(Scrubber)  # too large to keep one for each endpoint


async def pool_for(pools: Pools, url: URL, endpoint: EndpointSettings) -> Pool:
    """Raises `Blocked` if the endpoint's TLS files cannot be used."""
    if endpoint.tls:
        try:
            await shared_context(endpoint.tls)
        except TlsError as error:
            raise Blocked(str(error)) from None
    return pools.of(url, Access(endpoint.proxy, endpoint.tls, endpoint.destinations))


def answer_of(response: Response, secrets: Iterable[str], url: str, pool: Pool) -> Answer:
    """With the start of the body, less `secrets`."""
    of_proxy = pool.proxy_secrets()
    scrubber = _recent_scrubber((*secrets, *(of_proxy or ())))
    if target := response.redirect(url):
        origin, path = target
        where = origin + scrubber.excerpt(path.encode(), whole=True)
        text, advice = f"redirects to {where}", _REDIRECTS
    else:
        text, advice = scrubber.excerpt(response.body, whole=response.whole), ""
    if of_proxy is not None:
        text = f"(from the server or the proxy) {text}".strip()
    wait = response.retry_after()
    outcome = _OUTCOMES.get(response.status, "rejected")
    wait = wait and min(wait, LONGEST_RETRY_AFTER)
    return Answer(outcome, response.status, text, wait, advice=advice)


def outage_of(error: HttpError) -> Answer:
    return Answer("unavailable", text=str(error), advice=error.advice)
