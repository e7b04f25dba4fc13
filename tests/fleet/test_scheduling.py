"""The coordinator on a real embedded Dask cluster, against simulated boards."""

import errno
import json
import sys
from collections import Counter

import anyio
import dask.config
import pytest

from accelbench import protocol as p
from accelbench.client import session
from accelbench.config import SoakSection
from accelbench.errors import InputError
from accelbench.fleet import cluster, coordinator, driver, matrix, plan
from accelbench.fleet.folder import Folder
from accelbench.fleet.outcome import Tally
from accelbench.racing import first_of
from accelbench.services.supervisor.refusal import RefusalError

from support.runs import PATIENCE_S

IMPATIENT = "patience_seconds = 1"


def work(where='pool = "lab"', jobs=1, model="mobilenetv2"):
    return f'[[work]]\n{where}\nmodels = ["{model}"]\nthreads = {list(range(1, jobs + 1))}\n'


@pytest.fixture(autouse=True)
def _quick_to_notice(monkeypatch):
    monkeypatch.setattr(session, "FIRST_CONTACT_S", 0.5)
    monkeypatch.setattr(driver, "_FIRST_CONTACT_S", 1.0)
    monkeypatch.setattr(coordinator, "_RECALL_S", 0.05)


class Fleet:
    def __init__(self, folder):
        self.path, self.results = folder / "plan.toml", folder / "results"
        self.notices, self.endings = [], Counter()

    def notice(self, text):
        self.notices.append(text)

    def job_ended(self, job, board, reason):
        self.endings[job.name] += 1
        self._tally.note(job, board, reason)

    def said(self, words):
        return any(words in text for text in self.notices)

    async def until(self, condition):
        while not condition():
            await anyio.sleep(0.01)

    def run(self, script=None, *, abandon=False, cancel=True):
        """`script` runs beside it. With `abandon`, the run ends when the script does."""
        given, folder = plan.read(self.path), Folder(self.results)
        self.endings.clear()

        async def beside():
            if script:
                await script()
            if not abandon:
                await anyio.sleep_forever()

        async def main(run):
            async with cluster.started(None, run, folder) as running:
                self.cluster = running
                left_on = [name for name in given.boards if folder.claims(name)]
                one = coordinator.Coordinator(given, tally.missing, left_on, run, running, self)
                await one.seat_all()
                with anyio.fail_after(PATIENCE_S):
                    await first_of(one.run, beside)
                await one.dismiss_all(cancel=cancel)

        with folder.held() as name:
            self._tally = tally = Tally(given, matrix.jobs_of(given), folder)
            run = driver.Run(
                id=name, folder=str(self.results), patience_s=given.patience_s, command=[]
            )
            anyio.run(main, run)
        if not abandon:
            assert self.endings == Counter(job.name for job in tally.missing)
        jobs = tally.outcome(0, "stopped").jobs
        assert all((job.report is None) != (job.reason is None) for job in jobs)
        return jobs

    @property
    def reports(self):
        return sorted(self.results.glob("*.json"))


@pytest.fixture
def fleet(tmp_path):
    return Fleet(tmp_path)


def states(jobs):
    return Counter(job.state for job in jobs)


def cut_off_at_its_first_job(board):
    def when_followed(request):
        if isinstance(request, p.Status) and not board.was_cut:
            board.was_cut = board.silent = True

    board.was_cut, board.on_request = False, when_followed


def test_work_goes_to_each_named_board_or_to_one_of_a_pool_and_only_once(fleet, lab_of):
    lab = lab_of(3)
    lab.plan(fleet.path, work('boards = ["lab"]', model="vit") + work(jobs=9))
    jobs = fleet.run()
    assert [job.board for job in jobs[:3]] == ["b1", "b2", "b3"]
    assert {job.board for job in jobs[3:]} == {"b1", "b2", "b3"}
    assert len(lab.started) == len(fleet.reports) == 12
    assert json.loads(fleet.reports[0].read_text())["device"]["name"] == "b1"
    assert lab.stored == []

    fleet.reports[0].unlink()
    lab.plan(fleet.path, work('boards = ["lab"]', model="vit") + work(jobs=10))
    assert states(fleet.run()) == {"kept": 11, "done": 2}
    assert len(lab.started) == 14


def test_dask_reaches_for_nothing_but_loopback(fleet, lab_of):
    lab_of(2).plan(fleet.path, work(jobs=2))
    hosts, watching = set(), True

    def note(event, arguments):
        if watching and event in ("socket.connect", "socket.bind", "socket.sendto"):
            hosts.update(arguments[1][:1] if isinstance(arguments[1], tuple) else ())

    sys.addaudithook(note)
    try:
        fleet.run()
    finally:
        watching = False
    assert hosts == {"127.0.0.1"}


def test_dasks_settings_for_a_lab_do_not_reach_the_embedded_cluster(fleet, lab_of):
    lab_of(1).plan(fleet.path, work())
    for_a_lab = {"default-scheme": "tls", "require-encryption": True}
    with dask.config.set({f"distributed.comm.{key}": one for key, one in for_a_lab.items()}):
        assert states(fleet.run()) == {"done": 1}


def test_dask_places_a_pools_work_by_the_estimates(fleet, lab_of):
    lab = lab_of(2)
    lab["b1"].paused = lab["b2"].paused = True
    lab.plan(fleet.path, work('boards = ["b1"]') + "min_seconds = 600\n" + work(jobs=4))
    queues = []

    async def script():
        await fleet.until(lambda: len(lab.started) == 2)
        queues.extend(map(len, (await fleet.cluster.client.processing()).values()))

    fleet.run(script, abandon=True)
    assert sorted(queues) == [1, 4]


def test_a_job_that_fails_for_its_own_sake_is_tried_on_one_board(fleet, lab_of):
    lab = lab_of(3)

    def refuse(request):
        if isinstance(request, p.Submit) and request.job.models[0].settings.threads == 2:
            refused.append(request)
            raise RefusalError("bad_job", "No such meter.")

    refused = []
    for board in lab.boards:
        board.on_start = lambda job: job.spec.models[0].settings.threads == 1 and "it crashed"
        board.on_request = refuse
    lab.plan(fleet.path, work(jobs=3))
    assert [job.reason for job in fleet.run()] == ["it crashed", "No such meter.", None]
    assert (len(lab.started), len(refused), lab.stored) == (2, 1, [])


def test_a_lost_board_hands_its_pools_work_on_and_its_own_gets_a_reason(fleet, lab_of):
    lab = lab_of(2)
    cut_off_at_its_first_job(lab["b1"])
    lab.plan(fleet.path, work('boards = ["b1"]', 2, "vit") + work(jobs=6), IMPATIENT)
    jobs = fleet.run()
    assert all(job.reason.startswith("b1 is out of use") for job in jobs[:2])
    assert [job.board for job in jobs[2:]] == ["b2"] * 6

    lab["b1"].silent = False
    assert states(fleet.run()) == {"kept": 6, "done": 2}
    assert (len(lab["b1"].started), lab.stored) == (2, [])


@pytest.mark.slow
def test_a_board_that_comes_back_is_cleared_and_used_again(fleet, lab_of):
    lab = lab_of(2, job_s=0.4)  # Dask moves nothing off a queue that it puts at under 0.2 s.
    cut_off_at_its_first_job(lab["b1"])
    lab["b2"].paused = True
    lab.plan(fleet.path, work(jobs=8), IMPATIENT)

    async def script():
        await fleet.until(lambda: fleet.said("b1 is out of use"))
        lab["b1"].silent = False
        await fleet.until(lambda: len(fleet.reports) == 7)
        lab["b2"].paused = False

    assert Counter(job.board for job in fleet.run(script)) == {"b1": 7, "b2": 1}
    assert (len(fleet.reports), lab.stored) == (8, [])


@pytest.mark.slow
def test_a_report_from_a_cut_off_board_does_not_replace_or_join_anothers(fleet, lab_of):
    lab = lab_of(2)
    cut_off_at_its_first_job(lab["b1"])
    lab.plan(fleet.path, work(jobs=2), IMPATIENT)
    fleet.run()
    before = {path: path.read_bytes() for path in fleet.reports}
    assert (len(before), len(lab["b1"].jobs)) == (2, 1)
    lab["b1"].silent = False
    assert states(fleet.run()) == {"kept": 2}
    assert ({path: path.read_bytes() for path in fleet.reports}, lab.stored) == (before, [])


@pytest.mark.slow
def test_a_boards_own_jobs_resume_when_it_returns_during_the_run(fleet, lab_of):
    lab = lab_of(2)
    cut_off_at_its_first_job(lab["b1"])
    lab["b2"].paused = True
    lab.plan(fleet.path, work('boards = ["b1"]', 3) + work('boards = ["b2"]'), IMPATIENT)

    async def script():
        await fleet.until(lambda: fleet.said("b1 is out of use"))
        lab["b1"].silent = False
        await fleet.until(lambda: len(fleet.reports) == 3)
        lab["b2"].paused = False

    assert states(fleet.run(script)) == {"done": 4}
    assert len(lab.started) == 4


@pytest.mark.slow
def test_a_job_that_takes_boards_down_is_given_up_after_three(fleet, lab_of):
    lab = lab_of(5)
    for board in lab.boards:
        cut_off_at_its_first_job(board)
    lab.plan(fleet.path, work(), IMPATIENT)
    (job,) = fleet.run()
    assert "lost 3 times" in job.reason
    assert len(lab.started) == 3


@pytest.mark.parametrize("lost", [None, p.Submit, p.Delete], ids=["running", "unanswered", "saved"])
def test_the_next_run_adopts_what_an_abandoned_one_left(fleet, lab_of, lost):
    lab = lab_of(3)
    unanswered = []

    def lose(request):
        return type(request) is lost and not unanswered.append(request)

    for board in lab.boards:
        board.paused, board.lose_reply = lost is not p.Delete, lose
    lab.plan(fleet.path, work(jobs=5))

    async def all_are_under_way():
        await fleet.until(lambda: len(unanswered if lost else lab.started) == 3)

    fleet.run(all_are_under_way, abandon=True, cancel=False)
    for board in lab.boards:
        board.paused, board.lose_reply = False, lambda _: False
    assert all(job.report for job in fleet.run())
    assert (len(lab.started), len(fleet.reports), lab.stored) == (5, 5, [])
    assert list(fleet.results.glob(".fleet/claims/*/*")) == []


def test_a_job_that_the_plan_no_longer_has_is_taken_off_its_board(fleet, lab_of):
    lab = lab_of(1)
    lab["b1"].paused = True
    lab.plan(fleet.path, work())
    fleet.run(lambda: fleet.until(lambda: lab.started), abandon=True, cancel=False)
    lab.plan(fleet.path, work(model="vit"))

    async def script():
        await fleet.until(lambda: len(lab.started) == 2)
        lab["b1"].paused = False

    assert states(fleet.run(script)) == {"done": 1}
    assert ([job.state for job in lab.started], lab.stored) == (["cancelled", "done"], [])


def test_a_board_with_anothers_soak_is_passed_over_and_waited_for(fleet, lab_of):
    lab = lab_of(2)
    lab["b1"].paused = True
    spec = p.JobSpec(models=[p.ModelSpec(name="vit")], soak=SoakSection())
    soak = lab.call(lambda: lab["b1"].add(spec))
    lab.plan(fleet.path, work('boards = ["b1"]', model="vit") + work(jobs=4))

    async def script():
        await fleet.until(lambda: len(fleet.reports) == 4)
        lab["b1"].paused = False

    assert [job.board for job in fleet.run(script)] == ["b1", "b2", "b2", "b2", "b2"]
    assert lab.stored == [soak]


def test_a_full_board_leaves_its_work_to_the_pool(fleet, lab_of):
    lab = lab_of(2)

    def refuse(request):
        if isinstance(request, p.Submit):
            raise RefusalError("full", "The board's disk is full.")

    lab["b1"].on_request = refuse
    lab.plan(fleet.path, work('boards = ["b1"]', model="vit") + work(jobs=4))
    own, *pooled = fleet.run()
    assert own.reason == "b1 is out of use: The board's disk is full."
    assert {job.board for job in pooled} == {"b2"}


def test_a_board_that_has_forgotten_its_job_is_given_it_again(fleet, lab_of):
    lab = lab_of(1)

    def forget(request):
        if isinstance(request, p.AskReport) and len(lab.started) == 1:
            lab["b1"].jobs.clear()

    lab["b1"].on_request = forget
    lab.plan(fleet.path, work())
    assert (states(fleet.run()), len(lab.started)) == ({"done": 1}, 2)


def test_a_report_that_cannot_be_saved_stays_on_its_board(fleet, lab_of, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    lab = lab_of(1)
    lab.plan(fleet.path, work())
    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", full)
        with pytest.raises(coordinator.RunStoppedError, match="No space left"):
            fleet.run()
    assert (states(fleet.run()), len(lab.started)) == ({"done": 1}, 1)


def test_a_damaged_report_is_named_and_left_alone(fleet, lab_of):
    lab_of(1).plan(fleet.path, work())
    fleet.run()
    fleet.reports[0].write_text("{")
    given = plan.read(fleet.path)
    (job,) = Tally(given, matrix.jobs_of(given), Folder(fleet.results)).outcome(0).jobs
    assert job.reason == f"{fleet.reports[0]} is not a whole report. Remove it, and run again."


def test_a_folder_has_one_coordinator_at_a_time(tmp_path):
    with Folder(tmp_path).held(), pytest.raises(InputError, match="Another `bench fleet`"):
        Folder(tmp_path).held().__enter__()
    with Folder(tmp_path).held() as run:
        assert Folder(tmp_path).is_held_by(run)
