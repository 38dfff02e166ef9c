from contextlib import suppress

import httpx
from prometheus_client.parser import text_string_to_metric_families


class Scrape:
    def __init__(self, text):
        self.text = text
        self.samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]

    def total(self, name, **labels):
        """Of every series that has these labels."""
        found = (each for each in self.samples if each.name == f"ledgerfold_{name}")
        return sum(each.value for each in found if labels.items() <= each.labels.items())

    @property
    def counts(self):
        counters = (each for each in self.samples if each.name.endswith(("_total", "_bucket", "_count", "_sum")))
        return {(each.name, *sorted(each.labels.items())): each.value for each in counters}


def scrape(port):
    """It is empty until the API listens."""
    with suppress(httpx.TransportError):
        return Scrape(httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False, verify=False).text)
    return Scrape("")
