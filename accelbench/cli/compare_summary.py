"""A comparison for people: in a terminal, and as Markdown for a pull request."""

from __future__ import annotations

from collections.abc import Iterator

from accelbench.cli import markdown, terminal
from accelbench.cli.terminal import number, text
from accelbench.comparison import ROLES, Change, Comparison, Side
from accelbench.errors import one_line

_STYLES = {"slower": "bold red", "faster": "bold green", "same": "bold", "inconclusive": "bold"}
_FIGURES = ("", *ROLES, "change", "95% interval")
_SET_UP = ("set-up that differs", *ROLES)
_NOTICEABLE = 0.01
_SAME_SET_UP = "The two set-ups are the same."


def print_comparison(found: Comparison) -> None:
    console = terminal.console()
    console.print(text(_title(found), "bold"))
    console.print(text(_method(found)))
    console.print()
    for headers, rows, left in ((_FIGURES, _figures(found), 1), (_SET_UP, _set_up(found), 3)):
        table = terminal.table(*headers, left=left)
        for row in rows:
            table.add_row(*map(text, row))
        console.print(table if rows else text(_SAME_SET_UP))
        console.print()
    for remark in _remarks(found):
        console.print(text(remark))
    console.print()
    console.print(text(_headline(found), _STYLES[found.verdict]))
    console.print(text(found.reason))


def to_markdown(found: Comparison) -> str:
    def escaped(words: str) -> str:
        return markdown.escaped(one_line(words, 2000))

    set_up = _set_up(found)
    blocks = [
        f"### {escaped(_headline(found))}",
        escaped(f"{_title(found)}. {found.reason}"),
        markdown.table(_FIGURES, _figures(found), range(1, len(_FIGURES))),
        markdown.table(_SET_UP, set_up) if set_up else _SAME_SET_UP,
        "\n".join(f"- {escaped(remark)}" for remark in (*_remarks(found), _method(found))),
    ]
    return "\n\n".join(blocks) + "\n"


def failure_to_markdown(why: str) -> str:
    return f"### Not compared\n\n{markdown.escaped(one_line(why, 2000))}\n"


def _title(found: Comparison) -> str:
    first, second = (side.report or side.model for side in found.sides)
    subject = first if first == second else f"{second} against {first}"
    place = "" if found.method == "reports" else f" on {found.device.name}"
    return f"Comparison of {subject}{place}, at batch {found.batch}"


def _method(found: Comparison) -> str:
    if (evidence := found.evidence) is None:
        counts = " and ".join(str(side.processes) for side in found.sides)
        return f"From saved runs, of {counts} processes at this batch."
    how = f"in turns of {evidence.slice_ms:,.0f} ms" if found.method == "slices" else "one by one"
    cpus = evidence.cpus or []
    named = ",".join(map(str, cpus))
    where = f" on {len(cpus)} CPUs" if len(cpus) > 8 else f" on CPU {named}" * bool(cpus)
    why = {
        "verdict": "until it was sure",
        "budget": f"until its {evidence.plan.budget_s:g} s were spent",
        "most_pairs": "which is the most",
        "wrong_output": "until the answers proved wrong",
        None: "and not finished",
    }[evidence.ended]
    return f"{found.pairs} pair{'s' * (found.pairs != 1)} of fresh processes, {how}{where}, {why}."


def _headline(found: Comparison) -> str:
    verdict = found.verdict.capitalize()
    if found.change_percent is None or found.has_wrong_outputs:
        return verdict
    interval = f" ({_interval(found.interval_percent)})" * bool(found.interval_percent)
    return f"{verdict}: P50 {_percent(found.change_percent)}{interval}"


def _figures(found: Comparison) -> list[tuple[str, ...]]:
    latency = None
    if found.change_percent is not None:
        latency = Change(
            change_percent=found.change_percent, interval_percent=found.interval_percent
        )
    rows = []
    for name, key, change in (
        ("P50 ms", "p50_ms", latency),
        ("P99 ms", "p99_ms", None),
        ("memory MB", "memory_mb", found.memory),
        ("J/item", "joules_per_item", found.energy),
    ):
        values = [getattr(side, key) for side in found.sides]
        changed = (
            (_percent(change.change_percent), _interval(change.interval_percent))
            if change
            else ("", "")
        )
        if any(values):
            rows.append((name, *map(number, values), *changed))
    return [*rows, ("outputs", *map(_outputs, found.sides), "", "")]


def _outputs(side: Side) -> str:
    return "unchecked" if side.check is None else "right" if side.check.passed else "wrong"


def _set_up(found: Comparison) -> list[tuple[str, ...]]:
    def shown(name: str, value: str | None) -> str:
        return one_line(value[:12] if name == "model hash" else value) if value else "-"

    return [
        (one_line(one.name), shown(one.name, one.baseline), shown(one.name, one.candidate))
        for one in found.differences
    ]


def _remarks(found: Comparison) -> Iterator[str]:
    reasons = found.null_reasons
    if found.interrupted:
        yield f"It ended early: {found.interrupted.rstrip('.')}."
    if found.outputs_agree:
        yield "The two give the same answers, within the tolerance of their precision."
    elif found.outputs_agree is None:
        yield f"Whether their answers agree is not known: {reasons.get('outputs_agree')}."
    for role, side in zip(ROLES, found.sides, strict=True):
        if side.check is None:
            yield f"The {role}'s outputs were not checked: {side.null_reasons.get('check')}."
        if side.p99_ms is None and side.p50_ms is not None:
            yield f"The {role} has no P99: {side.null_reasons.get('p99_ms')}."
    for key in ("memory", "energy"):
        if key in reasons:
            yield f"{key.capitalize()} is not compared: {reasons[key].rstrip('.')}."
    if _has_drifted(found):
        yield "The change is taken turn by turn. The two P50s keep the machine's drift as well."
    yield from found.notes


def _has_drifted(found: Comparison) -> bool:
    """Whether a reader who divides the two P50s would not get the change."""
    first, second = (side.p50_ms for side in found.sides)
    if found.method != "slices" or not (first and second) or found.change_percent is None:
        return False
    return abs(second / first / (1 + found.change_percent / 100) - 1) > _NOTICEABLE


def _interval(ends: tuple[float, float] | None) -> str:
    return " to ".join(map(_percent, ends)) if ends else ""


def _percent(value: float) -> str:
    return f"{value:+,.{2 if abs(value) < 10 else 1 if abs(value) < 1000 else 0}f}%"
