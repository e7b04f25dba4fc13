"""A soak's evidence in the store: written lap by lap, and picked up again after any ending.

Each lap is a part of its own until its interval is full. Then one part takes their place, and is
never written again.
"""

from __future__ import annotations

from collections import Counter
from datetime import datetime

from msgspec.structs import replace

from accelbench.report import Clock, Record
from accelbench.soak import intervals
from accelbench.soak_evidence import Gap, GapKind, Interval, SoakEvidence, Strand

from .store import Parts, Store, unpack

_HEAD, _GAPS = "soak", "gap"


class _Head(Record, frozen=True, kw_only=True):
    evidence: SoakEvidence  # Without its intervals and gaps.
    boot_id: str


class _Piece(Record, frozen=True, kw_only=True):
    interval: Interval
    ended: Clock


class _Break(Record, frozen=True, kw_only=True):
    gap: Gap
    began: Clock
    open: bool


class SoakJournal:
    def __init__(
        self, store: Store, job: str, parts: Parts, fresh: SoakEvidence, now: Clock
    ) -> None:
        self._store, self._job = store, job
        self.resumed = _HEAD in parts
        head = _Head(evidence=fresh, boot_id=now.boot_id)
        if self.resumed:
            head = unpack(parts[_HEAD][0], _Head)
        self.rebooted = head.boot_id != now.boot_id
        self.evidence, self._boot_id = head.evidence, now.boot_id
        count = len(self.evidence.strands)
        self.load_ns = [0] * count
        self._open: list[Interval | None] = [None] * count
        self._laps, self._loaded_until = 0, now
        for strand in range(count):
            self._recall(strand, parts)
        breaks = [unpack(data, _Break) for _, data in sorted(parts.get(_GAPS, {}).items())]
        self.gap_kinds: Counter[str] = Counter(one.gap.kind for one in breaks)
        self._break = breaks[-1] if breaks else None
        self.save(self.evidence)

    @property
    def gaps(self) -> int:
        return self.gap_kinds.total()

    def save(self, evidence: SoakEvidence) -> None:
        self.evidence = evidence
        self._store.put(self._job, _HEAD, 0, _Head(evidence=evidence, boot_id=self._boot_id))

    def save_strand(self, index: int, strand: Strand) -> None:
        strands = self.evidence.strands
        if strand != strands[index]:
            self.save(
                replace(self.evidence, strands=[*strands[:index], strand, *strands[index + 1 :]])
            )

    def add_lap(self, strand: int, lap: Interval, ended: Clock) -> None:
        self._close_break(ended, less_ns=lap.load_ns)
        earlier = self._open[strand]
        whole = intervals.add_up([earlier, lap]) if earlier else lap
        self._laps, self._loaded_until = self._laps + 1, ended
        self.load_ns[strand] += lap.load_ns
        own_start_ns = self.load_ns[strand] - whole.load_ns
        if intervals.is_full(whole, own_start_ns, self.evidence.plan.duration_s, len(self.load_ns)):
            self._open[strand] = None
            self._store.drop(self._job, _laps_of(strand))
            kind, piece = _intervals_of(strand), _Piece(interval=whole, ended=ended)
        else:
            self._open[strand] = whole
            kind, piece = _laps_of(strand), _Piece(interval=lap, ended=ended)
        self._store.put(self._job, kind, self._laps, piece)

    def add_gap(self, kind: GapKind, detail: str, model: str | None, now: Clock) -> None:
        """It began with the last lap's end, or with now if another gap runs up to now."""
        began = now if self._close_break(now) else self._loaded_until
        gap = Gap(
            kind=kind,
            detail=detail,
            model=model,
            at_load_s=sum(self.load_ns) / 1e9,
            wall_time=began.wall_time,
            null_reasons={"seconds": "the load has not begun again"},
        )
        self.gap_kinds[kind] += 1
        self._save_break(_Break(gap=gap, began=began, open=True))

    def _close_break(self, now: Clock, less_ns: int = 0) -> bool:
        if self._break is None or not self._break.open:
            return False
        began, reasons = self._break.began, {}
        seconds: float | None = max(0, now.monotonic_ns - began.monotonic_ns - less_ns) / 1e9
        if began.boot_id != now.boot_id:
            # Only the wall clock spans a reboot. It is believed if it covers this boot's uptime.
            wall_s = (_wall(now) - _wall(began)).total_seconds()
            seconds = wall_s - less_ns / 1e9 if wall_s >= now.monotonic_ns / 1e9 else None
            if seconds is None:
                reasons = {"seconds": "the wall clock did not keep time across the reboot"}
        gap = replace(self._break.gap, seconds=seconds, null_reasons=reasons)
        self._save_break(_Break(gap=gap, began=began, open=False))
        return True

    def _save_break(self, latest: _Break) -> None:
        self._break = latest
        self._store.put(self._job, _GAPS, self.gaps - 1, latest)

    def _recall(self, strand: int, parts: Parts) -> None:
        for kind in (_intervals_of(strand), _laps_of(strand)):
            for number, data in sorted(parts.get(kind, {}).items()):
                piece = unpack(data, _Piece)
                self.load_ns[strand] += piece.interval.load_ns
                if number > self._laps:
                    self._laps, self._loaded_until = number, piece.ended
        self._open[strand] = _open_interval(parts, strand)


def read_evidence(parts: Parts, *, running: bool) -> SoakEvidence | None:
    if _HEAD not in parts:
        return None
    evidence = unpack(parts[_HEAD][0], _Head).evidence
    strands = []
    for index, strand in enumerate(evidence.strands):
        full = sorted(parts.get(_intervals_of(index), {}).items())
        found = [*(unpack(data, _Piece).interval for _, data in full), _open_interval(parts, index)]
        strands.append(replace(strand, intervals=[one for one in found if one]))
    gaps = [unpack(data, _Break).gap for _, data in sorted(parts.get(_GAPS, {}).items())]
    return replace(evidence, running=running, strands=strands, gaps=gaps)


def _open_interval(parts: Parts, strand: int) -> Interval | None:
    """In handfuls, since a long soak's interval has thousands of laps."""
    laps = [data for _, data in sorted(parts.get(_laps_of(strand), {}).items())]
    whole: list[Interval] = []
    for first in range(0, len(laps), 64):
        handful = [unpack(data, _Piece).interval for data in laps[first : first + 64]]
        whole = [intervals.add_up(whole + handful)]
    return whole[0] if whole else None


def _laps_of(strand: int) -> str:
    return f"lap-{strand}"


def _intervals_of(strand: int) -> str:
    return f"interval-{strand}"


def _wall(clock: Clock) -> datetime:
    return datetime.fromisoformat(clock.wall_time)
