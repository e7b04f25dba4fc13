"""Seeded soaks of a simulated board, with faults planted at will.

A healthy board's latency wanders at four time scales, follows its temperature through a warm-up
and a day, differs between processes and has a heavy tail. Its memory jitters, climbs to a plateau
in each process and takes allocator steps. Laps are folded into intervals by the real code.
"""

import math
import random
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from accelbench.measure.histogram import LOG_RATIO
from accelbench.measure.pacing import period_ns
from accelbench.report import (
    FORMAT,
    RULES,
    Backend,
    Channel,
    Clock,
    Deviation,
    Device,
    Histogram,
    Lateness,
    Model,
)
from accelbench.soak import intervals
from accelbench.soak.conclude import conclude_soak
from accelbench.soak_evidence import (
    BUCKET_WIDTH,
    CHAMBER_CHANNEL,
    Gap,
    Interval,
    SoakEvidence,
    SoakLimits,
    SoakPlan,
    Strand,
)
from accelbench.soak_report import SoakReport

HOUR = 3600
DURATIONS_S = (600, 1800, HOUR, 4 * HOUR, 12 * HOUR, 24 * HOUR, 72 * HOUR)
WALL_TIME = "2026-01-01T00:00:00Z"
TRIP_C, TOP_MHZ = 85.0, 2000.0
THERMOMETER, CLOCK, COOLING = "temperature:cpu", "clock:policy0", "cooling:cpufreq"
CHANNELS = {
    THERMOMETER: Channel(name=THERMOMETER, unit="C", limit=TRIP_C),
    CLOCK: Channel(name=CLOCK, unit="MHz", limit=TOP_MHZ),
    COOLING: Channel(name=COOLING, unit="state"),
    CHAMBER_CHANNEL: Channel(name=CHAMBER_CHANNEL, unit="C"),
}
METER = Channel(name="meter", unit="W", scope="board")
# Time constant in seconds, and deviation. The first is an AR(1) of 0.9 between laps of 4 s.
WANDER = ((38, 0.02), (300, 0.01), (2400, 0.01), (6 * HOUR, 0.01))
_BODY = np.linspace(-2.5, 2.5, 11)
_TAIL = 1.3 * 1.6 ** np.arange(8)


@dataclass(frozen=True, kw_only=True)
class Plant:
    """Times are shares of the duration, and losses shares of the speed."""

    throttle: float = 0.0
    slowdown: float = 0.0  # No sensor shows it.
    at: float = 0.4
    drift: float = 0.0  # Of latency, from `trend_from` to the end.
    leak_mb_per_hour: float = 0.0
    trend_from: float = 0.0
    wrong: bool = False


@dataclass(frozen=True, kw_only=True)
class Scene:
    duration_s: float = HOUR
    models: int = 1
    rate_hz: float | None = None
    restarts: int = 0
    sensors: tuple[str, ...] = (THERMOMETER, CLOCK, COOLING)
    noise: float = 1.0  # Scales the wander; 0 also takes away every other disturbance but spikes.
    stop_at: float = 1.0
    plant: Plant = field(default_factory=Plant)
    limits: SoakLimits = field(default_factory=SoakLimits)


def varied(seed, **changes):
    """A scene drawn by the seed: any duration, with turns, restarts, a rate or no sensors."""
    draw = random.Random(f"scene {seed}")
    drawn = {
        "duration_s": DURATIONS_S[seed % len(DURATIONS_S)],
        "models": draw.choice((1, 1, 1, 2)),
        "rate_hz": draw.choice((None, None, None, 30.0)),
        "restarts": draw.choice((0, 0, 1, 3)),
        "sensors": draw.choice(((THERMOMETER, CLOCK, COOLING),) * 3 + ((),)),
        "noise": draw.uniform(0.5, 1.25),
    }
    return Scene(**(drawn | changes))


def simulate(seed, scene):
    return _Board(seed, scene).run()


def soak(seed=0, **scene):
    return conclude_soak(simulate(seed, Scene(**scene)))


def report_of(evidence):
    return SoakReport(
        format=FORMAT,
        rules=RULES,
        device=Device(name="board"),
        versions={},
        command=["bench", "soak"],
        clock=Clock(boot_id="boot", monotonic_ns=0, wall_time=WALL_TIME),
        results=[],
        soak=conclude_soak(evidence),
    )


def _histogram(latencies_ns, counts):
    buckets = Counter()
    for latency, count in zip(latencies_ns, counts, strict=True):
        buckets[int(math.log(latency) / LOG_RATIO) // BUCKET_WIDTH * BUCKET_WIDTH] += count
    return Histogram(
        buckets=sorted(buckets),
        counts=[buckets[bucket] for bucket in sorted(buckets)],
        min_ns=min(latencies_ns),
        max_ns=max(latencies_ns),
        total_ns=sum(ns * count for ns, count in zip(latencies_ns, counts, strict=True)),
        width=BUCKET_WIDTH,
    )


class _Board:
    def __init__(self, seed, scene):
        self.scene, self.draw = scene, random.Random(seed)
        self.numpy = np.random.default_rng(seed)
        draw, duration_s = self.draw, scene.duration_s
        self.lively = float(scene.noise > 0)
        self.now_s, self.settle_s = 0.0, min(12, duration_s / 10)
        self.wander = [draw.gauss(0, 1) for _ in WANDER]
        self.warm_up_s, self.phase = draw.uniform(60, 600), draw.uniform(0, math.tau)
        self.between = draw.uniform(0.01, 0.02) * self.lively
        steps = draw.randint(0, 4) * int(self.lively)
        self.steps = [(draw.uniform(0, duration_s), draw.uniform(0.5, 8)) for _ in range(steps)]
        self.restarts = sorted(draw.uniform(0, duration_s) for _ in range(scene.restarts))
        body, tail = np.exp(-(_BODY**2) / 2), _TAIL**-1.5
        spikes = draw.uniform(0.002, 0.02)
        self.odds = np.concatenate([body / body.sum() * (1 - spikes), tail / tail.sum() * spikes])
        self.shape = np.concatenate([np.exp(_BODY * draw.uniform(0.01, 0.06)), _TAIL])

    def run(self):
        scene = self.scene
        share_s = scene.duration_s / scene.models
        turn_s = min(600, share_s / 2)
        done = [[] for _ in range(scene.models)]
        own_ns, opened_ns, gaps = [0] * scene.models, [0] * scene.models, []
        running = None
        while min(own_ns) < share_s * scene.stop_at * 1e9:
            index = min(range(scene.models), key=lambda i: own_ns[i] // (turn_s * 1e9))
            restarted = self.restarts and self.restarts[0] <= self.now_s
            if restarted:
                self.restarts.pop(0)
                when = {"at_load_s": self.now_s, "wall_time": WALL_TIME, "seconds": 12.0}
                gaps.append(Gap(kind="restart", detail="the daemon stopped", model=None, **when))
            if restarted or index != running:
                self._new_process()
                running = index
            # Coarser than real laps, but finer than the intervals that they go into.
            coarse_s = min(own_ns[index] / 1e9 * 0.03, share_s / 380)
            lap = self._lap(index, sum(own_ns), max(intervals.lap_seconds(share_s), coarse_s))
            own = done[index]
            if not own or intervals.is_full(
                own[-1], opened_ns[index], scene.duration_s, scene.models
            ):
                own.append(lap)
                opened_ns[index] = own_ns[index]
            else:
                own[-1] = intervals.add_up([own[-1], lap])
            own_ns[index] += lap.load_ns
            self.now_s += lap.load_ns / 1e9
        return SoakEvidence(
            plan=SoakPlan(duration_s=scene.duration_s, turn_s=turn_s, limits=scene.limits),
            running=False,
            channels=[METER, *(CHANNELS[name] for name in scene.sensors)],
            strands=[self._strand(index, own) for index, own in enumerate(done)],
            gaps=gaps,
        )

    def _strand(self, index, own):
        return Strand(
            model=Model(name=f"model{index}", sha256="0" * 64, weights="own"),
            backend=Backend(
                name="onnxruntime", version="1", device="cpu", precision="fp32", threads=4
            ),
            batch=1,
            rate_hz=self.scene.rate_hz,
            power_source=METER,
            intervals=own,
        )

    def _new_process(self):
        self.offset = self.draw.gauss(0, self.between)
        self.born_s, self.jitter = self.now_s, 0.0
        self.plateau = self.draw.uniform(0, 10) * self.lively, self.draw.uniform(2, 60)

    def _lap(self, index, start_ns, seconds):
        scene, plant, draw = self.scene, self.scene.plant, self.draw
        progress = self.now_s / scene.duration_s
        struck = progress >= plant.at
        air_c = 25 + 5 * self.lively * math.sin(math.tau * self.now_s / 86400 + self.phase)
        heat_c = air_c + 15 - 30 * self.lively * math.expm1(-self.now_s / self.warm_up_s)
        level = math.exp(self._wander(seconds) + self.offset + 0.0007 * (heat_c - 40))
        level *= 1 + plant.drift * max(0, progress - plant.trend_from) / (1 - plant.trend_from)
        level /= (1 - plant.throttle * struck) * (1 - plant.slowdown * struck)
        timing = self._timing(8e6 * (1 + index) * level, seconds)
        throttled = bool(plant.throttle and struck)
        mhz = TOP_MHZ * (1 - plant.throttle * struck) * (1 - abs(draw.gauss(0, 0.01)))
        if scene.rate_hz and start_ns:
            mhz *= draw.uniform(0.4, 0.8)
        heat_c = (TRIP_C + 1 if throttled else heat_c) + draw.gauss(0, 0.3)
        readings = {THERMOMETER: heat_c, CLOCK: mhz, COOLING: 2.0 * throttled}
        readings[CHAMBER_CHANNEL] = air_c
        wrong = plant.wrong and struck and progress < plant.at + 1.5 * seconds / scene.duration_s
        return Interval(
            start_ns=start_ns,
            wall_time=WALL_TIME,
            joules=(6 - 3 * plant.throttle * struck) * timing["load_ns"] / 1e9,
            metered_ns=timing["load_ns"],
            sensors={name: intervals.tally([readings[name]]) for name in scene.sensors},
            checks=1,
            wrong=int(wrong),
            first_wrong=Deviation(output="y", row=0, error=3.0, allowed=0.01) if wrong else None,
            other_cpu_ns=timing["load_ns"] // 50,
            **timing,
            **self._memory(timing["load_ns"]),
        )

    def _wander(self, seconds):
        total = 0.0
        for index, (constant_s, deviation) in enumerate(WANDER):
            kept = math.exp(-seconds / constant_s)
            fresh = self.draw.gauss(0, math.sqrt(1 - kept**2))
            self.wander[index] = self.wander[index] * kept + fresh
            # A coarse lap averages what is quicker than itself.
            total += self.wander[index] * deviation * min(1, math.sqrt(2 * constant_s / seconds))
        return total * self.scene.noise

    def _timing(self, typical_ns, seconds):
        rate_hz = self.scene.rate_hz
        calls = math.ceil(seconds * (rate_hz or 1e9 / typical_ns))
        drawn = self.numpy.multinomial(calls, self.odds)
        latencies = (self.shape[drawn > 0] * typical_ns).astype(int).tolist()
        counts = drawn[drawn > 0].tolist()
        histogram = _histogram(latencies, counts)
        if rate_hz is None:
            return {"histogram": histogram, "load_ns": histogram.total_ns}
        late = [ns + 80_000 for ns in latencies]
        missed = sum(n for ns, n in zip(late, counts, strict=True) if ns > period_ns(rate_hz))
        return {
            "histogram": histogram,
            "load_ns": max(calls * period_ns(rate_hz), histogram.total_ns),
            "lateness": Lateness(
                rate_hz=rate_hz, histogram=_histogram(late, counts), missed=missed
            ),
        }

    def _memory(self, load_ns):
        end_s, from_s = self.now_s + load_ns / 1e9, max(self.now_s, self.born_s + self.settle_s)
        before, self.jitter = self.jitter, self.draw.gauss(0, 0.05) * self.lively
        mb = self._held_mb(end_s) + self.jitter
        if from_s >= end_s:
            return {"memory_mb": intervals.tally([mb])}
        return {
            "memory_mb": intervals.tally([mb]),
            "growth_mb": mb - self._held_mb(from_s) - before,
            "growth_ns": math.ceil((end_s - from_s) * 1e9),
        }

    def _held_mb(self, at_s):
        plant, (plateau_mb, constant_s) = self.scene.plant, self.plateau
        leaking_s = max(0, at_s - max(self.born_s, plant.trend_from * self.scene.duration_s))
        mb = 150 - plateau_mb * math.expm1((self.born_s - at_s) / constant_s)
        mb += sum(size for step_s, size in self.steps if self.born_s < step_s <= at_s)
        return mb + plant.leak_mb_per_hour * leaking_s / HOUR
