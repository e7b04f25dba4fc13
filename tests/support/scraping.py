"""Reading a daemon's metrics, with Prometheus's own tool as the judge of each page."""

import http.client
import subprocess
from contextlib import closing

from prometheus_client.parser import text_string_to_metric_families

from .runs import PATIENCE_S, wait_until


def get(port, path="/metrics", method="GET", host="127.0.0.1"):
    with closing(http.client.HTTPConnection(host, port, timeout=PATIENCE_S)) as connection:
        connection.request(method, path)
        response = connection.getresponse()
        return response.status, response.read()


class Page:
    def __init__(self, data):
        self.data = data
        families = text_string_to_metric_families(data.decode())
        self.samples = [sample for family in families for sample in family.samples]

    def by(self, name, label):
        return {one.labels[label]: one.value for one in self._of(name)}

    def value(self, name, **labels):
        """None if it is absent."""
        found = [one.value for one in self._of(name) if labels.items() <= one.labels.items()]
        assert len(found) <= 1
        return found[0] if found else None

    def names(self):
        return {one.name.removeprefix("accelbench_") for one in self.samples}

    def promtool(self):
        """Its status and its complaints, of the syntax and of the naming."""
        done = subprocess.run(
            ["promtool", "check", "metrics"], input=self.data, capture_output=True
        )
        return done.returncode, (done.stdout + done.stderr).decode()

    def _of(self, name):
        return [one for one in self.samples if one.name == f"accelbench_{name}"]


def scrape(port, until=lambda page: True):
    def look():
        status, data = get(port)
        assert status == 200
        return until(page := Page(data)) and page

    return wait_until(look, "the metrics to show it")
