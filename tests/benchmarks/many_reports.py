"""The dashboard with 200 reports and with 2,000, all in one ranking: its hardest case."""

import random
import statistics
import time
from contextlib import closing
from pathlib import Path

from .harness import benchmark
from support.dashboard import WIDE, Dashboard, chromium
from support.reports import report, save, with_readings

FEW, MANY, ROUNDS = 200, 2000, 7
# The page notes for itself, on its own clock, when its table and its charts were first painted.
STOPWATCH = """
const painted = (selector) => new Promise((done) => new MutationObserver((_, observer) => {
  if (!document.querySelector(selector)) return;
  observer.disconnect();
  requestAnimationFrame(() => setTimeout(() => done(performance.now() / 1000)));
}).observe(document, { subtree: true, childList: true, attributeFilter: ["aria-busy"] }));
window.times = Promise.all(["tbody tr", "main[aria-busy=false]"].map(painted));
"""


def make_reports(few, many):
    draw = random.Random(0)
    for number in range(MANY):
        figures = {"ms": draw.uniform(2, 60), "watts": draw.uniform(3, 40), "spread": 0.03}
        one = report(f"board {number}", growth=draw.uniform(0.6, 1), **figures)
        # With as many readings as make it the size of a real report.
        name = f"report{number}"
        save(many, **{name: with_readings(one, each=150)})
        if number < FEW:
            (few / f"{name}.json").hardlink_to(many / f"{name}.json")


def opening_s(browser, url):
    """In a new profile, so with nothing cached."""
    with closing(browser.new_page(viewport=WIDE)) as page:
        page.add_init_script(STOPWATCH)
        page.goto(url, wait_until="commit")
        return page.evaluate("window.times")


def peak_mb(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


with benchmark() as (bench, targets), chromium() as browser:
    folders = {count: save(bench.folder / str(count)) for count in (FEW, MANY)}
    make_reports(*folders.values())
    size_mb = sum(path.stat().st_size for path in folders[MANY].iterdir()) / 2**20
    print(f"{MANY} reports take {size_mb:.0f} MB")

    def indexed(count):
        began = time.monotonic()
        server = Dashboard(bench, folders[count])
        return server, time.monotonic() - began

    # The short one is taken on both sides of the long one, since a machine's speed wanders.
    starts = [(count, *indexed(count)) for count in (FEW, FEW, MANY, FEW, FEW)]
    servers = {count: server for count, server, _ in starts}
    index_s = {n: statistics.mean(s for count, _, s in starts if count == n) for n in folders}
    (model,) = servers[MANY].document("summary")["models"]
    assert model["results"] == MANY

    views = {"leaderboard": f"model/{model['id']}", "front page": ""}
    taken = {(view, count): [] for view in views for count in folders}
    for _ in range(ROUNDS):
        for (view, count), times in taken.items():
            times.append(opening_s(browser, f"{servers[count].url}#/{views[view]}"))
    table_s, whole_s = (
        {key: statistics.median(one[part] for one in times) for key, times in taken.items()}
        for part in (0, 1)
    )
    for count in folders:
        print(
            f"{count} reports: indexed in {index_s[count]:.1f} s; leaderboard in "
            f"{table_s['leaderboard', count]:.2f} s, with its charts in "
            f"{whole_s['leaderboard', count]:.2f} s; front page in "
            f"{whole_s['front page', count]:.2f} s"
        )
    targets.at_most("seconds to the leaderboard", table_s["leaderboard", MANY], 1)
    targets.at_most("... the first time", taken["leaderboard", MANY][0][0], 1)
    targets.at_most("server's peak RSS, MB", peak_mb(servers[MANY].run.process), 300)
    for what, many, few in (
        ("indexing", index_s[MANY], index_s[FEW]),
        ("the leaderboard", table_s["leaderboard", MANY], table_s["leaderboard", FEW]),
        ("its charts", whole_s["leaderboard", MANY], whole_s["leaderboard", FEW]),
    ):
        targets.at_most(f"time for {what}, {MANY} / {FEW}", many / few, MANY / FEW)
