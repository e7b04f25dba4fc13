"""Simulated days of laps and readings, through a real aggregator process, journal and store."""

import shutil

import numpy as np
import zmq

from accelbench import messages as m
from accelbench.identity import read_clock
from accelbench.lifetime import make_run_dir
from accelbench.measure.stamps import HistogramBuilder
from accelbench.protocol import JobInfo
from accelbench.report import FORMAT, RULES, Backend, Channel, Device, Model, Report, Window
from accelbench.services.supervisor import reports
from accelbench.services.supervisor.children import Child
from accelbench.services.supervisor.soak_journal import SoakJournal
from accelbench.services.supervisor.store import Store
from accelbench.soak.intervals import LAP_S
from accelbench.soak_evidence import SoakEvidence, SoakLimits, SoakPlan, Strand
from accelbench.transport import Link, ipc_endpoint

WATTS = 6.5
METER = Channel(name="meter", unit="W", scope="board", lag_s=0.0, averaging_s=0.0)
STATES = [
    *(Channel(name=f"temperature:zone{n}", unit="C", limit=85.0) for n in range(8)),
    *(Channel(name=f"clock:policy{n}", unit="MHz", limit=2400.0) for n in range(2)),
]
_LONGEST_US = 2_000_000
_CALLS = 100


class LongSoak:
    """A model of about 40 ms, with a wandering speed and heavy-tailed stalls."""

    def __init__(self, folder, days):
        self.folder, self.duration_s = folder, days * 86_400
        self.calls_by_us = np.zeros(_LONGEST_US + 1, np.int64)
        self._random, self._now_ns, self._wander = np.random.default_rng(3), 10**12, 0.0

    async def run(self, on_lap=lambda share, aggregator_pid: None):
        store = Store(self.folder / "jobs.sqlite", durable=True)
        journal = SoakJournal(store, "job", {}, self._evidence(), read_clock())
        sockets = make_run_dir()
        endpoint = ipc_endpoint(sockets, "data")
        aggregator, monitor = (
            await Child.start("aggregator", sockets),
            Link.connect(zmq.PUSH, endpoint),
        )
        try:
            await aggregator.ask(m.StartAggregator(endpoint=endpoint), m.Ready, 60)
            begin = m.BeginModel(channels=[METER, *STATES], power=METER, no_power_reason="")
            await aggregator.ask(begin, m.Ready, 60)
            clock, number = read_clock(), 0
            while (load_ns := journal.load_ns[0]) < self.duration_s * 1e9:
                lap = self._lap(number)
                monitor.send(self._samples(lap.window))
                close = m.CloseLap(lap=lap, start_ns=load_ns, wall_time=clock.wall_time)
                journal.add_lap(0, (await aggregator.ask(close, m.LapClosed, 60)).interval, clock)
                assert await store.flush()
                on_lap(load_ns / 1e9 / self.duration_s, aggregator.pid)
                number += 1
        finally:
            monitor.close(0)
            await aggregator.end()
            shutil.rmtree(sockets)
        header = Report(
            format=FORMAT,
            rules=RULES,
            device=Device(name="simulated"),
            versions={},
            command=[],
            clock=clock,
            results=[],
        )
        store.put("job", reports.HEADER, 0, header)
        job = JobInfo(id="job", state="done", kind="soak", models=[], submitted="")
        report = reports.assemble(await store.parts("job"), job)
        store.close()
        return report

    def exact_p99_ms(self):
        totals = np.cumsum(self.calls_by_us)
        return np.searchsorted(totals, np.ceil(totals[-1] * 0.99)) / 1000

    def _evidence(self):
        strand = Strand(
            model=Model(name="simulated", sha256="0" * 64, weights="own"),
            backend=Backend(
                name="onnxruntime", version="1", device="cpu", precision="fp32", threads=1
            ),
            batch=1,
            power_source=METER,
        )
        plan = SoakPlan(duration_s=self.duration_s, turn_s=self.duration_s, limits=SoakLimits())
        return SoakEvidence(
            plan=plan, running=True, channels=[METER, *STATES], strands=[strand], gaps=[]
        )

    def _lap(self, number):
        random = self._random
        self._wander = 0.995 * self._wander + random.normal(0, 0.003)
        stalls = (random.random(_CALLS) < 0.015) * random.pareto(2, _CALLS)
        relative = random.lognormal(self._wander, 0.04, _CALLS) + stalls
        microseconds = np.minimum(relative * LAP_S * 1e6 / _CALLS, _LONGEST_US).astype(np.int64)
        np.add.at(self.calls_by_us, microseconds, 1)
        histogram = HistogramBuilder()
        histogram.add_latencies(microseconds * 1000)
        start_ns, self._now_ns = self._now_ns, self._now_ns + int(microseconds.sum()) * 1000
        return m.Lap(
            number=number,
            window=Window(start_ns=start_ns, end_ns=self._now_ns, iterations=_CALLS),
            histogram=histogram.build(),
            lateness=None,
            rss_bytes=90 * 2**20,
            owned_bytes=90 * 2**20,
            checks=1,
            wrong=[],
            other_cpu_ns=0,
        )

    def _samples(self, window):
        def readings(channel, period_ns, level):
            first_ns = window.start_ns - window.start_ns % period_ns + period_ns
            t_ns = list(range(first_ns, window.end_ns + 1, period_ns))
            values = self._random.normal(level, level / 100, len(t_ns)).round(3).tolist()
            return m.Readings(channel=channel.name, t_ns=t_ns, values=values, faults=[])

        states = (readings(one, 500_000_000, 60 if one.unit == "C" else 2300) for one in STATES)
        return m.Samples(readings=[readings(METER, 100_000_000, WATTS), *states])
