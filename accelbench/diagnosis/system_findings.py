"""Findings of the class `system`: time that the board, or something else on it, took away."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from accelbench.backend_findings import ELSEWHERE
from accelbench.diagnosis import figures, trials
from accelbench.diagnosis.resources import FAULTS, OTHERS, QUOTA, STOLEN, own_channels
from accelbench.diagnosis_evidence import Case, Usage
from accelbench.diagnosis_report import Figure, Finding, Relation, Resources
from accelbench.measure import channels, health, heat

_LEAST_PRESSURE_PERCENT = 10.0
_MOSTLY = 0.5
_BOARD_WIDE = re.compile(r"load:|bandwidth:")
_MEMORY, _DISK = "pressure:memory", "pressure:io"


def system_findings(case: Case, resources: Resources, call: float) -> Iterator[Finding]:
    """`call` is the share of a frame in which the backend ran."""
    if case.backend.chip == ELSEWHERE:
        return
    board = _Board(case, resources, call)
    rules = (board.contention, board.quota, board.throttling, board.memory, board.sharing)
    yield from filter(None, (rule() for rule in rules))


def lost_to_others(usage: Usage) -> float | None:
    """The share of the CPU time that it wanted and others had. Its own threads are not others."""
    if usage.own_cores is None or usage.waited_cores is None or usage.other_cores is None:
        return None
    own_part = usage.own_cores / max(usage.own_cores + usage.other_cores, 1e-9)
    lost = min(usage.waited_cores, usage.other_cores) + (usage.stolen_cores or 0) * own_part
    return lost / max(1.0, usage.own_cores + lost)


class _Board:
    def __init__(self, case: Case, resources: Resources, call: float) -> None:
        self._case, self._resources, self._call = case, resources, call
        self._channels = own_channels(case)
        self._relations = {one.signal: one for one in resources.relations}
        self._on_cpu = case.backend.chip == "cpu"

    def contention(self) -> Finding | None:
        usage, (share, evidence) = self._resources.usage, self._stretches(OTHERS, STOLEN)
        if lost := lost_to_others(usage):
            share = max(share, 100 * lost)
            evidence.insert(0, _waiting(usage))
        if not evidence:
            return None
        if named := self._resources.processes:
            each = ", ".join(f"{one.name} (pid {one.pid}) {one.cores:.2f}" for one in named)
            text = f"The busiest other processes, in cores: {each}."
            evidence.append(Figure(text=text, value=named[0].cores, unit="cores", source="window"))
        helped = [
            one
            for one in self._case.trials
            if trials.is_about_sharing(one) and trials.gain_percent(one)
        ]
        fits_the_cores = self._case.backend.threads <= self._case.usable_threads
        best = max(helped, key=trials.gain_percent) if helped and fits_the_cores else None
        by_host = (usage.stolen_cores or 0) > (usage.other_cores or 0)
        return Finding(
            class_="system",
            kind="cpu_steal" if by_host else "cpu_contention",
            summary=f"{'The hypervisor takes' if by_host else 'Other processes take'} the CPUs",
            share_percent=share,
            evidence=evidence + ([figures.of_trial(best)] if best else []),
            change=best.change if best else None,
        )

    def quota(self) -> Finding | None:
        # More threads than the quota runs are the runtime's to mend, and its trial says so.
        held, case = self._resources.usage.over_quota_percent, self._case
        if not held or case.backend.threads > case.usable_threads:
            return None
        text = f"Its control group was held for {held:.0f}% of the time, having used up its quota."
        evidence = [Figure(text=text, value=held, unit="%", source="window")]
        evidence += self._stretches(QUOTA)[1]
        return _finding("cpu_quota", "A CPU quota holds the process back", held, evidence)

    def throttling(self) -> Finding | None:
        clocks = [one for one in self._own("MHz") if self._drives_it(one.signal)]
        fastest = max(filter(self._limit, clocks), key=self._of_top, default=None)
        # A CPU that mostly waits clocks down by design.
        is_telling = fastest is not None and (not self._on_cpu or self._call >= _MOSTLY)
        of_top = self._of_top(fastest) if fastest and is_telling else 1.0
        alarms = self._alarms(is_slowed=of_top < health.CLOCK_FELL_TO)
        flags = [one for one, _ in alarms if one.unit == "state"]
        share, moved = self._stretches(*(one.signal for one in (*flags, *clocks)))
        if not (alarms or moved or (self._on_cpu and of_top < health.CLOCK_HELD_UNDER)):
            return None
        at_stake: float | None = max(
            share, 100 * (1 - of_top) * (1 if self._on_cpu else self._call)
        )
        if not at_stake and all(one.min > 0 for one in flags):
            at_stake = None  # Had a flag come and gone, the frames would have told its cost.
        evidence = [*(figure for _, figure in alarms), *moved]
        evidence += self._stretches(*(one.signal for one in self._own("C")))[1]
        if fastest and of_top < 1:
            text = (
                f"{fastest.signal} averaged {fastest.mean:,.0f} MHz, {of_top:.0%} of its top. "
                "The share assumes that the work follows the clock."
            )
            evidence.append(Figure(text=text, value=fastest.mean, unit="MHz", source="sensors"))
        if any(channels.shows_under_voltage(self._channels[one.signal]) for one in flags):
            return _finding("under_voltage", "The supply's voltage sags", at_stake, evidence)
        if alarms:
            return _finding("throttling", "The device is throttled", at_stake, evidence)
        return _finding("low_clock", "A clock runs below its top", at_stake, evidence)

    def memory(self) -> Finding | None:
        share, evidence = self._stretches(_MEMORY, FAULTS)
        pressure = self._relations.get(_MEMORY)
        if pressure and pressure.mean >= _LEAST_PRESSURE_PERCENT:
            text = f"Some task on the board waited for memory {pressure.mean:.0f}% of the time."
            if not share:
                share, text = pressure.mean, f"{text} The share assumes that this process did."
            evidence.append(Figure(text=text, value=pressure.mean, unit="%", source="sensors"))
        if not evidence:
            return None
        faults = self._resources.usage.major_faults_per_s or 0
        text = f"The inference process read {faults:,.0f} pages a second back from disk."
        evidence.append(Figure(text=text, value=faults, unit="/s", source="window"))
        return _finding("memory_pressure", "The board is short of memory", share, evidence)

    def sharing(self) -> Finding | None:
        """A load figure counts only if it rose as the frames slowed: high load is no fault."""
        names = [
            name
            for name in self._relations
            if _BOARD_WIDE.match(name) and not (self._on_cpu and name.startswith("load:"))
        ]
        share, evidence = self._stretches(*names, _DISK)
        summary = "Something else uses the accelerator, the memory bus or the disk"
        return _finding("shared_device", summary, share, evidence) if evidence else None

    def _stretches(self, *signals: str) -> tuple[float, list[Figure]]:
        """The share that the slow stretches cost, if one of these signals moved with them."""
        related = (self._relations.get(name) for name in signals)
        evidence = [_moved(one) for one in related if one and one.explains]
        return (self._resources.stretches_percent if evidence else 0.0), evidence

    def _own(self, unit: str) -> Sequence[Relation]:
        return [one for one in self._relations.values() if one.unit == unit]

    def _slows_it(self, flag: str) -> bool:
        return self._on_cpu or self._call < _MOSTLY or not health.SLOWS_ONLY_THE_CPU.search(flag)

    def _drives_it(self, clock: str) -> bool:
        is_cpus = channels.is_cpu_clock(clock, "MHz")
        return is_cpus if self._on_cpu else not is_cpus

    def _limit(self, relation: Relation) -> float | None:
        return self._channels[relation.signal].limit

    def _of_top(self, clock: Relation) -> float:
        return clock.mean / (self._limit(clock) or clock.mean)

    def _alarms(self, *, is_slowed: bool) -> list[tuple[Relation, Figure]]:
        """Heat counts where no cooling device could tell more, or where the clock has fallen."""
        has_cooling = any(name.startswith(channels.COOLING) for name in self._channels)
        found = []
        for one in (*self._own("state"), *self._own("C")):
            channel = self._channels[one.signal]
            alarm = heat.alarm(channel, one.max, trip_points_count=is_slowed or not has_cooling)
            if alarm and (one.unit == "C" or self._slows_it(one.signal)):
                text = f"{alarm.detail}."
                found.append(
                    (one, Figure(text=text, value=one.max, unit=one.unit, source="sensors"))
                )
        return found


def _finding(kind: str, summary: str, share: float | None, evidence: list[Figure]) -> Finding:
    why = "it lasted throughout, and no clock here tells how much it slows the device"
    return Finding(
        class_="system",
        kind=kind,
        summary=summary,
        share_percent=share,
        evidence=evidence,
        null_reasons={"share_percent": why} if share is None else {},
    )


def _waiting(usage: Usage) -> Figure:
    host = f", and the hypervisor {usage.stolen_cores:.2f}" if usage.stolen_cores else ""
    return Figure(
        text=f"Its threads ran on {usage.own_cores:.2f} cores and waited for "
        f"{usage.waited_cores:.2f} more, while other processes had {usage.other_cores:.2f}{host}.",
        value=usage.waited_cores or 0,
        unit="cores",
        source="window",
    )


def _moved(one: Relation) -> Figure:
    assert one.when_slow is not None and one.otherwise is not None
    unit = "" if one.unit == "state" else f" {one.unit}"
    return Figure(
        text=f"{one.signal} was {figures.plain(one.when_slow)}{unit} in the slow stretches and "
        f"{figures.plain(one.otherwise)} otherwise (correlation {one.correlation:.2f}).",
        value=one.when_slow,
        unit=one.unit,
        source="window" if one.signal in (OTHERS, STOLEN, QUOTA, FAULTS) else "sensors",
    )
