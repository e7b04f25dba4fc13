import random

import msgspec
import pytest
from msgspec.structs import replace

from accelbench.fleet import brief
from accelbench.fleet.brief import Brief
from accelbench.fleet.folder import Folder
from accelbench.fleet.spread import spreads

from support import reports
from support.dashboard import Dashboard, chromium

WORK = "0123456789ab"


def one(board, processes, batch=1, problem=None, others=None, setup=(), work=WORK):
    return f"{board}_m_b_{work}.json", Brief(
        board=board,
        title="m",
        setup=list(setup),
        operating_point=batch,
        p50_ms=({batch: processes} if processes else {}) | (others or {}),
        problem=problem,
        symptoms=[],
    )


def spread_of(*done):
    (found,) = spreads({"pool": [own.board for _, own in done]}, done)
    return found


def around(ms):
    return [ms * 0.99, ms, ms, ms, ms * 1.01]


def verdicts(found):
    return [board.out_of_line for board in found.boards]


def test_a_slow_or_a_quick_board_is_out_of_line():
    found = spread_of(*(one(f"b{n}", around(ms)) for n, ms in enumerate([10, 10.1, 9.9, 12, 8])))
    assert verdicts(found) == [False, False, False, True, True]
    assert (found.median_p50_ms, found.spread_percent) == (10, pytest.approx(40))
    assert found.boards[3].off_percent == pytest.approx(20)


@pytest.mark.parametrize(
    ("boards", "words"), [([around(10), around(20)], "3 boards"), ([[10], [10], [20]], "repeats")]
)
def test_too_little_evidence_gives_the_spread_and_no_verdict(boards, words):
    found = spread_of(*(one(f"b{n}", own) for n, own in enumerate(boards)))
    assert found.spread_percent > 50
    assert set(verdicts(found)) == {None}
    assert words in found.boards[-1].null_reasons["out_of_line"]


def test_a_board_that_is_set_up_unlike_its_pool_is_named():
    def board(name, **changes):
        report = reports.report(name, ms=4.0)
        (result,) = report.results
        result = replace(result, backend=replace(result.backend, **changes))
        text = msgspec.json.encode(replace(report, results=[result]))
        return f"{name}_{WORK}.json", brief.of_text(text, name)

    odd = board("a", threads=97, version="0.1")
    found = spread_of(odd, board("b"), board("c"))
    assert [own.unlike for own in found.boards] == [["version=0.1", "threads=97"], [], []]
    assert "97" not in found.title
    assert all(own.unlike for own in spread_of(odd, board("b")).boards)


def test_works_with_one_title_are_told_apart_by_their_settings():
    done = [
        one(board, around(10), setup=["threads=1", f"level={n}"], work=str(n) * 12)
        for board in "ab"
        for n in (1, 2)
    ]
    assert [own.title for own in spreads({"pi": ["a", "b"]}, done)] == ["m level=1", "m level=2"]


def test_boards_are_compared_at_one_batch():
    found = spread_of(
        one("a", around(10)), one("b", around(10)), one("c", around(19), 2, others={1: [10.1]})
    )
    assert (found.batch, verdicts(found)) == (1, [False] * 3)


def test_a_board_that_alone_is_wrong_is_out_of_line():
    wrong = one("c", [], None, "wrong outputs")
    assert verdicts(spread_of(one("a", around(10)), one("b", around(10)), wrong))[2] is True
    assert verdicts(spread_of(one("b", [], None, "wrong outputs"), wrong)) == [None, None]


@pytest.mark.parametrize(("boards", "noise"), [(3, 0.02), (3, 0.1), (8, 0.05), (40, 0.03)])
def test_identical_noisy_boards_are_seldom_accused_and_a_slow_one_is(boards, noise):
    draw = random.Random(boards)

    def pool(first):
        scales = [first] + [1] * (boards - 1)
        each = [[scale * draw.lognormvariate(0, noise) for _ in range(5)] for scale in scales]
        return verdicts(spread_of(*(one(f"b{n}", own) for n, own in enumerate(each))))

    assert sum(any(pool(1)) for _ in range(100)) <= 3
    assert sum(pool(1.05 + 8 * noise)[0] for _ in range(30)) >= 27


def test_a_brief_has_the_reports_own_figures():
    report = reports.report("pi", ms=4.0)
    found, (result,) = brief.of_text(msgspec.json.encode(report), "it"), report.results
    assert found.p50_ms[found.operating_point] == [run.latency_ms.p50 for run in result.repeats]
    assert (found.board, found.problem) == ("pi", None)
    skipped = brief.of_text(msgspec.json.encode(reports.report("pi", skip_from=1)), "it")
    assert skipped.problem == "nothing was measured (oom): the kernel killed it"


@pytest.mark.slow
def test_the_dashboard_shows_a_pool_and_leaves_out_what_does_not_verify(bench):
    times = {"a": 10.0, "b": 10.1, "c": 9.9, reports.MARKUP: 13.0}
    each = [reports.report(name, ms=ms) for name, ms in times.items()]
    each[-1] = reports.edited(each[-1], governors=["powersave"])
    each.append(reports.forged(reports.report("forged", ms=1.0)))
    path = reports.save(bench.folder / "results", **{f"{n}_{WORK}": r for n, r in enumerate(each)})
    with Folder(path).held():
        Folder(path).note_pools({"pi": [*times, "forged"]})
    dashboard = Dashboard(bench, path)
    assert dashboard.document("unused") == []
    with chromium() as browser:
        page, errors = browser.new_page(), []
        page.on("pageerror", errors.append)
        page.goto(dashboard.url)
        page.get_by_role("link", name="Pools").click()
        assert page.locator(".banner").inner_text().endswith(reports.MARKUP)
        assert page.locator("tbody tr").count() == 4
        assert "+29." in page.locator("tbody tr").first.inner_text()
        assert "ran with governor=powersave" in page.locator("tbody tr").first.inner_text()
        page.locator("tbody a").last.click()
        page.wait_for_url("**/result/*")
    assert errors == []
