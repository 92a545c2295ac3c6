"""Reading a scrape back."""

from prometheus_client.parser import text_string_to_metric_families


def samples(metrics, *names):
    families = text_string_to_metric_families(b"".join(metrics.scrape(names)).decode())
    return [each for family in families for each in family.samples]


def sample(metrics, name, labels):
    """The value of the first series with this name and at least these labels, or None."""
    for each in samples(metrics, name):
        if each.name == name and labels.items() <= each.labels.items():
            return each.value
    return None
