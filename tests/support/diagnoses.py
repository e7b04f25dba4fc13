"""Evidence for a diagnosis, made to order: by default, a healthy model on a quiet machine."""

from msgspec.structs import replace

from accelbench.diagnosis.conclude import conclude
from accelbench.diagnosis_evidence import (
    Case,
    Change,
    Conditions,
    CounterTrial,
    Observation,
    Pair,
    Slice,
    StageTimes,
    Usage,
)
from accelbench.operator_evidence import Analysis, Operator, Sign
from accelbench.report import Backend, Channel, Check, Disclosure, Footprint, Series

from . import reports
from .evidence import histogram_of

SLICE_NS, SLICES = 250_000_000, 24
RIGHT = Check(passed=True, tolerance_used=0.1, detail="the output y is close")
WRONG = Check(passed=False, tolerance_used=9.0, detail="the output y is off")
CONDITIONS = Conditions(model_sha256="a" * 64, shapes={"x": [1, 4]}, batch=1, cpus=[0, 1], warmup=5)
# Whether each slice is in a bad spell: a third are, in two stretches.
SPELLS = [index // 4 in (1, 4) for index in range(SLICES)]


def usage(own=2.0, waited=0.02, other=0.02, stolen=0.0, quota=0.0, faults=0.0):
    return Usage(
        own_cores=own,
        waited_cores=waited,
        other_cores=other,
        stolen_cores=stolen,
        over_quota_percent=quota,
        major_faults_per_s=faults,
    )


def observation(call_ms=10.0, slowed=1.0, whole=None, when_slow=None, processes=(), **stages_ms):
    """`slowed` multiplies the call in the bad spells, whose usage is `when_slow`."""
    whole, around_ms = whole or usage(), sum(stages_ms.values())
    slices, calls_ns = [], []
    for index, is_bad in enumerate(SPELLS):
        own_ms = call_ms * (slowed if is_bad else 1)
        frames = max(1, min(500, round(SLICE_NS / 1e6 / (own_ms + around_ms))))
        calls_ns += [round(own_ms * 1e6)] * frames
        slices.append(
            Slice(
                start_ns=index * SLICE_NS,
                end_ns=(index + 1) * SLICE_NS,
                frames=frames,
                frame_ms=own_ms + around_ms,
                usage=(when_slow if is_bad else usage()) if when_slow else whole,
            )
        )
    stages = {
        name: StageTimes(histogram=histogram_of([round(ms * 1e6)] * len(calls_ns)), in_call=False)
        for name, ms in stages_ms.items()
    }
    stages["submit_and_wait"] = StageTimes(histogram=histogram_of(calls_ns), in_call=True)
    others = ("pre_processing", "input_preparation", "output_readback", "post_processing")
    return Observation(
        frames=histogram_of([one + round(around_ms * 1e6) for one in calls_ns]),
        stages=stages,
        untimed={name: "it is not told apart" for name in others if name not in stages},
        slices=slices,
        usage=whole,
        warmup_settled=True,
        input_bytes=2**20,
        output_bytes=2**25,
        processes=None if processes is None else list(processes),
    )


def sign(kind, share, operator="Conv", count=1):
    return Sign(
        kind=kind,
        share=share,
        time_ms=10 * share,
        count=count,
        operators=[f"a node ({operator})"],
        evidence=f"A sign of {kind}.",
    )


def analysis(*signs, types=None, **changes):
    """`types` gives each type's count and share."""
    rows = [
        Operator(
            name=name,
            operator=name,
            count=count,
            time_ms=10 * share,
            share=share,
            macs=1,
            moved_bytes=1,
            estimate_ms=8 * share,
            bound="compute",
        )
        for name, (count, share) in ({"Conv": (50, 0.9)} if types is None else types).items()
    ]
    whole = Analysis(
        macs=1,
        moved_bytes=1,
        estimate_ms=8.0 if rows else None,
        measured_ms=10.0,
        bound="compute",
        roofs=None,
        profiling=None,
        operator_count=sum(row.count for row in rows),
        slowest=rows,
        types=rows,
        signs=sorted(signs, key=lambda one: -one.share),
    )
    return replace(whole, **changes)


def trial(setting, was, value, *ratios, others=0.02, baseline_ms=10.0, **changes):
    """`setting` is `threads`, `precision`, `backend`, or the key of an option."""
    is_option = setting not in ("threads", "precision", "backend")
    change = Change(
        setting="option" if is_option else setting,
        key=setting if is_option else None,
        was=str(was),
        value=str(value),
    )
    pairs = [
        Pair(baseline_ms=baseline_ms, candidate_ms=baseline_ms * ratio, other_cores=others)
        for ratio in ratios
    ]
    percent = 100 * (sorted(ratios)[len(ratios) // 2] - 1)
    made = CounterTrial(change=change, pairs=pairs, check=RIGHT, change_percent=percent)
    return replace(made, **changes)


def sensor(name, unit, usual, in_spells=None, **channel):
    """A channel, and a reading of it in each slice."""
    values = [usual if in_spells is None or not is_bad else in_spells for is_bad in SPELLS]
    t_ns = [index * SLICE_NS + SLICE_NS // 2 for index in range(SLICES)]
    series = Series(channel=name, unit=unit, t_ns=t_ns, values=list(map(float, values)))
    return Channel(name=name, unit=unit, **channel), series


def case(*sensors, threads=2, device="cpu", in_model=None, asked=None, **changes):
    whole = Case(
        model=reports.own_model(),
        backend=Backend(
            name="onnxruntime", version="1.0", device=device, precision="fp32", threads=threads
        ),
        disclosure=Disclosure(
            operators_in_model=in_model or {"Conv": 50},
            precision_of_model="fp32",
            precision_asked=asked,
            footprint=Footprint(model_mb=10.0),
        ),
        batch=1,
        usable_threads=2,
        check=RIGHT,
        conditions=CONDITIONS,
        observation=observation(),
        channels=[channel for channel, _ in sensors],
        series=[series for _, series in sensors],
        operators=analysis(),
    )
    return replace(whole, **changes)


def diagnosis(*sensors, command=("bench", "diagnose", "detector.onnx"), **changes):
    header = replace(reports.report("board"), command=list(command))
    return conclude(header, case(*sensors, **changes))


def kinds(found):
    return [f"{one.class_}/{one.kind}" for one in found.findings]
