"""PromQL that stays right with several replicas, and while tasks move between them."""

FEW = 10  # the lines that a query draws, however many feeds and endpoints there are


def series(name: str, *matchers: str) -> str:
    """A metric of the chosen gateway."""
    labels = ", ".join(['namespace="$namespace"', 'job="$job"', *matchers])
    return f"bridge_{name}{{{labels}}}"


def of_accounts(name: str, *matchers: str) -> str:
    return series(name, 'account=~"$account"', *matchers)


def of_feeds(name: str, *matchers: str) -> str:
    return of_accounts(name, 'feed=~"$feed"', *matchers)


def of_endpoints(name: str, *matchers: str) -> str:
    return of_accounts(name, 'endpoint=~"$endpoint"', *matchers)


def level(gauge: str, by: str) -> str:
    """Not a sum: for one scrape, a task that moves can show on its old and its new owner."""
    return f"max by ({by}) ({gauge})"


def rate(counter: str, by: str) -> str:
    """A sum, because each replica keeps what it counted while it ran the task."""
    return f"sum by ({by}) (rate({counter}[$__rate_interval]))"


def count(counter: str, by: str = "", window: str = "$__range") -> str:
    return f"round({_counted(counter, by, window)})"


def _counted(counter: str, by: str, window: str, at: str = "") -> str:
    """A series born in the window counts in full: `increase` misses one that first appears at 1."""
    within, before = f"{counter}[{window}]{at}", f"{counter}[10m] offset {window}{at}"
    older = f"increase({within}) and last_over_time({before})"
    return f"sum by ({by}) (({older}) or max_over_time({within}))"


def among(query: str, by: str, ranking: str) -> str:
    """Only the lines that `ranking` names.

    The rankings below look at the whole range once. A plain `topk` chooses anew at each step, and
    so draws hundreds of broken lines.
    """
    return f"({query}) and on ({by}) {ranking}"


def highest(gauge: str, by: str) -> str:
    return f"topk({FEW}, max by ({by}) (max_over_time({gauge}[$__range] @ end())))"


def lowest(gauge: str, by: str) -> str:
    return f"bottomk({FEW}, min by ({by}) (min_over_time({gauge}[$__range] @ end())))"


def latest(flag: str, by: str) -> str:
    """Of series that are 1 or absent: those that are there now, then those there for longest."""
    longest = f"sum by ({by}) (count_over_time({flag}[$__range] @ end()))"
    return f"topk({FEW}, 1e9 * max by ({by}) ({flag} @ end()) + {longest} or {longest})"


def busiest(counter: str, by: str) -> str:
    return f"topk({FEW}, {_counted(counter, by, '$__range', ' @ end()')})"


def percentile(rank: int, buckets: str) -> str:
    return f"histogram_quantile({rank / 100}, {rate(buckets, 'le')})"


def or_zero(query: str) -> str:
    """Zero only while a replica answers, so that a dead gateway never looks well."""
    return f"{query} or 0 * max({series('store_up')})"
