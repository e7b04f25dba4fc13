"""A real `bench visualize`, and a real browser that notes whatever a page does wrong."""

import http.client
import json
import re
import shutil
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

from .runs import PATIENCE_S, wait_until

WIDE, PHONE = {"width": 1440, "height": 900}, {"width": 375, "height": 740}
_CHROMIUM_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


class Dashboard:
    def __init__(self, bench, folder, *flags):
        self.run = bench.start("visualize", "--results", folder, "--port", "0", *flags)
        wait_until(lambda: "Ctrl-C" in self.run.stdout or self.run.process.poll(), "the server")
        assert "Ctrl-C" in self.run.stdout, self.run.stderr
        self.url = re.search(r"http://\S+/", self.run.stdout)[0]
        self.summary_when(lambda summary: not summary["unread"])

    def get(self, path, method="GET", **headers):
        """The path goes out as it is written, with no dots resolved."""
        link = http.client.HTTPConnection(urlsplit(self.url).netloc, timeout=PATIENCE_S)
        with closing(link):
            link.request(method, path, headers=headers)
            answer = link.getresponse()
            return answer.status, answer.read()

    def document(self, name):
        status, body = self.get(f"/data/{name}.json")
        assert status == 200
        return json.loads(body)

    def summary_when(self, condition):
        def look():
            summary = self.document("summary")
            return condition(summary) and summary

        return wait_until(look, "the folder to be read", 600)


@contextmanager
def chromium():
    """Hold it for a module at most: while it is open, this thread has a running event loop."""
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "These tests need Chromium on the PATH: run .ci/system-packages."
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program, args=_CHROMIUM_FLAGS)
        with closing(browser):
            yield browser


class Tab:
    """On closing, it fails for any console error, dialog, or request that left `root`."""

    def __init__(self, browser, root, viewport=WIDE, **options):
        self.root, self.faults = root, []
        self.page = browser.new_page(viewport=viewport, **options)
        self.page.set_default_timeout(PATIENCE_S * 1000 / 4)
        self.page.on("console", self._said)
        self.page.on("pageerror", lambda error: self.faults.append(str(error)))
        self.page.on("dialog", lambda dialog: (self.faults.append("a dialog"), dialog.dismiss()))
        self.page.on("request", self._asked)

    def _said(self, message):
        if message.type == "error":
            self.faults.append(message.text)

    def _asked(self, request):
        if not request.url.startswith(self.root):
            self.faults.append(f"a request for {request.url}")

    def open(self, view):
        with self.redrawn():
            self.page.goto(f"{self.root}index.html#/{view}")
        return self

    def follow(self, selector):
        with self.redrawn():
            self.page.locator(selector).first.click()

    def type(self, selector, text):
        with self.redrawn():
            self.page.fill(selector, text)

    @contextmanager
    def redrawn(self):
        """Waits until the page has been built anew, charts and all."""
        self.page.evaluate("document.getElementById('main')?.removeAttribute('aria-busy')")
        yield
        self.page.wait_for_selector("main[aria-busy=false]")

    @property
    def view(self):
        return self.page.url.partition("#/")[2]

    def text(self, selector="main"):
        return self.page.locator(selector).first.inner_text()

    def texts(self, selector):
        return self.page.locator(selector).all_inner_texts()

    def rows(self):
        """Each row of the leaderboards: by column, the figure without what is written under it."""
        return self.page.locator("tr[data-id]").evaluate_all(
            """rows => rows.map(row => Object.fromEntries([...row.cells].slice(1).map(cell => {
                const first = cell.firstChild;
                return [cell.dataset.key ?? "rank", first.data ?? first.firstChild.data];
            })))"""
        )

    def charts(self, kind):
        """What the chart library holds for each chart of a kind, and how much it has drawn."""
        return self.page.locator(f".plot.{kind}").evaluate_all(
            """plots => plots.map(plot => ({
                traces: plot.data, layout: plot.layout,
                drawn: plot.querySelectorAll("path.point, path.js-line").length,
            }))"""
        )

    def take_faults(self):
        faults, self.faults = self.faults, []
        return faults

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.page.close()
        assert self.faults == []
