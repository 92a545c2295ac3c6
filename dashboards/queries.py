"""PromQL that stays right with several replicas, and while tasks move between them."""


def series(name: str, *matchers: str) -> str:
    """A metric of the chosen gateway."""
    labels = ", ".join(['namespace="$namespace"', 'job="$job"', *matchers])
    return f"bridge_{name}{{{labels}}}"


def of_feeds(name: str, *matchers: str) -> str:
    return series(name, 'feed=~"$feed"', *matchers)


def of_endpoints(name: str, *matchers: str) -> str:
    return series(name, 'endpoint=~"$endpoint"', *matchers)


def level(gauge: str, by: str) -> str:
    """Not a sum: for one scrape, a task that moves can show on its old and its new owner."""
    return f"max by ({by}) ({gauge})"


def rate(counter: str, by: str) -> str:
    """A sum, because each replica keeps what it counted while it ran the task."""
    return f"sum by ({by}) (rate({counter}[$__rate_interval]))"


def count(counter: str, by: str = "", window: str = "$__range") -> str:
    """A series born in the window counts in full: `increase` misses one that first appears at 1."""
    older = f"increase({counter}[{window}]) and last_over_time({counter}[10m] offset {window})"
    return f"round(sum by ({by}) (({older}) or max_over_time({counter}[{window}])))"


def percentile(rank: int, buckets: str) -> str:
    return f"histogram_quantile({rank / 100}, {rate(buckets, 'le')})"


def or_zero(query: str) -> str:
    """Zero only while a replica answers, so that a dead gateway never looks well."""
    return f"{query} or 0 * max({series('store_up')})"
