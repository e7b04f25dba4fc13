"""Read what D-Robotics' tools print or write: hb_mapper, hb_perf and hrt_model_exec."""

from __future__ import annotations

import json
import math
import re
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from accelbench import textfile
from accelbench.errors import InputError, one_line
from accelbench.operator_evidence import VendorFigure
from accelbench.terminal_codes import without_escapes

_LIMIT_MB = 16
_MOST_NAMED, _LONGEST_NAME = 500, 160
_NUMBER = r"(\d{1,15}(?:\.\d{1,20})?)"
_ESTIMATE = re.compile(
    rf"FPS *= *{_NUMBER}, *latency *= *{_NUMBER} *us(?:, *DDR *= *(\d{{1,18}}) *bytes)?"
    r"(?: *\(see +([^)\n]{1,1000})\.html\))?",
    re.IGNORECASE,
)
_NODE = re.compile(r"^(\S{1,1000}) +(BPU|CPU) +(?:id\(\d+\)|--) +(\w+)", re.MULTILINE)
_AVERAGE = re.compile(rf"Average +latency +is: *{_NUMBER} *ms", re.IGNORECASE)
_ONE_FRAME = re.compile(rf"Infer +time: *{_NUMBER} *ms", re.IGNORECASE)
_ON_BPU = re.compile(r"^(Node-\d+-)?BPU[-_]")
_EXPECTED = (
    "Give the log of `hb_mapper makertbin` or `hb_perf`, a subgraph's JSON, what "
    "`hrt_model_exec perf` printed, or its profiler.log."
)


class _UnreadableError(Exception):
    pass


def read_all(paths: Sequence[Path]) -> list[VendorFigure]:
    """What the files alone show to be wrong is refused before anything is measured."""
    figures = list(map(read, paths))
    estimates = [one for one in figures if one.is_estimate]
    names = [name for one in estimates for name in one.subgraphs]
    if len(estimates) > 1 and (
        any(one.is_whole for one in estimates) or len(set(names)) < len(names)
    ):
        files = " and ".join(one.file for one in estimates[:2])
        raise InputError(f"{files} estimate the same work. Give one log, or each subgraph's JSON.")
    profiles = [one for one in figures if not one.is_estimate and one.accelerator_ms is not None]
    if len(profiles) > 1:
        raise InputError(f"{profiles[0].file} and {profiles[1].file} are both profiles. Give one.")
    return figures


def read(path: Path) -> VendorFigure:
    text = textfile.read_text(path, "vendor's output", _LIMIT_MB)
    text = without_escapes(text).replace("\t", " ").replace("\xa0", " ")
    try:
        return _figure(text, one_line(path.name, _LONGEST_NAME))
    except _UnreadableError as error:
        raise InputError(f"{one_line(str(path))} {error}") from None


def _figure(text: str, file: str) -> VendorFigure:
    if re.search(r'"(summary|perf_result|model_latency)" *:', text):
        try:
            return _from_json(list(_objects(text)), file)
        except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
            raise _UnreadableError(
                f"is damaged, or of a release that is not known ({one_line(repr(error), 120)}). "
                "Give the file as the tool wrote it."
            ) from None
    if re.search(r"FPS *=.{0,40}latency *=", text, re.IGNORECASE):
        return _from_compiler(text, file)
    if re.search("Average +latency +is|Infer +time:", text, re.IGNORECASE):
        return _from_board(text, file)
    raise _UnreadableError(f"has no latency that accelbench can read. {_EXPECTED}")


def _from_compiler(text: str, file: str) -> VendorFigure:
    """Its latency is that of a whole batch, but its FPS and its bytes are by the frame."""
    lines = _all(_ESTIMATE, r"FPS *=.{0,40}latency *=", text)
    names = [_name(line[4].rpartition("/")[2]) if line[4] else "" for line in lines]
    if len(re.findall("Start hb_(?:mapper|perf)", text)) > 1 or _repeats(list(filter(None, names))):
        raise _UnreadableError("holds more than one run. Keep the one that made this model.")
    if len(re.findall(r"\*{5} .{1,1000} perf \*{5}", text)) > 1:
        raise _UnreadableError("is of several packed models. Keep the lines of this one.")
    if "Start hb_mapper" in text and "End to compile" not in text:
        raise _UnreadableError("ends before the model was compiled. Give the whole log.")
    times_ms = [_positive(float(line[2])) / 1e3 for line in lines]
    frames = [float(line[1]) * ms / 1e3 for line, ms in zip(lines, times_ms, strict=True)]
    batches = {round(one) for one in frames if abs(one - round(one)) < 0.1}
    batch = min(batches) if len(batches) == 1 and 0 not in batches else None
    batch = (
        int(told) if (told := _setting(r"input_batch", r"\d{1,9}", text)) and not batch else batch
    )
    shapes = [_shape(one) for one in re.findall(r" input_shape +: *([\dx]{1,200}) *$", text, re.M)]
    if told:
        shapes = [[int(told) * shape[0], *shape[1:]] for shape in shapes]
    nodes, moved = _NODE.findall(text), [line[3] for line in lines]
    left = [_name(f"{name} ({kind})") for name, where, kind in nodes if where == "CPU"]
    if batch:
        _not_negative(batch * max(1, sum(map(int, filter(None, moved)))))
    model = re.search(r"\*{5} (\S{1,1000}) perf \*{5}", text)
    prefix = model[1] if model else _setting("output_model_file_prefix", r"\S{1,1000}", text)
    return VendorFigure(
        file=file,
        tool="hb_perf" if "hb_perf" in text else "hb_mapper",
        is_estimate=True,
        model=prefix and _name(prefix),
        batch=batch,
        shapes=shapes[:_MOST_NAMED],
        accelerator_ms=sum(times_ms),
        subgraphs={
            name or f"{n}": ms for n, (name, ms) in enumerate(zip(names, times_ms, strict=True))
        },
        moved_bytes=batch * sum(map(int, moved)) if batch and all(moved) else None,
        cpu_operators=dict.fromkeys(left[:_MOST_NAMED]) if nodes else None,
    )


def _from_board(text: str, file: str) -> VendorFigure:
    averages = _all(_AVERAGE, "Average +latency +is", text)
    if len(averages) > 1:
        raise _UnreadableError("holds more than one run. Keep one, made with --thread_num 1.")
    times = averages or _all(_ONE_FRAME, "Infer +time:", text)
    threads = re.search(r"Thread +number +is: *(\d{1,4})\b", text, re.IGNORECASE)
    model = re.search(r"\[model name\]: *(\S{1,1000})", text)
    inputs = r"^ *input\[\d+\]:.*\n(?:.+\n){0,4}? *valid shape: *\(([\d, ]{1,200})\)"
    return VendorFigure(
        file=file,
        tool="hrt_model_exec",
        is_estimate=False,
        model=_name(model[1]) if model else None,
        shapes=[_shape(one) for one in re.findall(inputs, text, re.MULTILINE)][:_MOST_NAMED],
        call_ms=_positive(statistics.median(float(one[1]) for one in times)),
        threads=int(threads[1]) if threads else None if averages else 1,
    )


def _from_json(objects: list[Any], file: str) -> VendorFigure:
    keys = [key for one in objects for key in one]
    if _repeats(keys):
        raise _UnreadableError("holds more than one run or subgraph. Give each in its own file.")
    told = {key: value for one in objects for key, value in one.items()}
    return _from_summary(told["summary"], file) if "summary" in told else _from_profiler(told, file)


def _from_summary(summary: Any, file: str) -> VendorFigure:
    """One subgraph, whose inputs are the model's only if it is the first."""
    if "latency (us)" in summary:
        time_ms = _positive(summary["latency (us)"]) / 1e3
    else:
        time_ms = _positive(summary["latency (ms)"])
    batch, moved = summary.get("frame per run"), summary.get("DDR bytes per run")
    return VendorFigure(
        file=file,
        tool="hb_perf",
        is_estimate=True,
        batch=None if batch is None else int(_positive(batch)),
        accelerator_ms=time_ms,
        subgraphs={_name(summary["model name"]): time_ms},
        is_whole=False,
        moved_bytes=None if moved is None else int(_positive(moved)),
    )


def _from_profiler(told: Any, file: str) -> VendorFigure:
    """The X3's runtime calls `chip_latency` what the later ones call `processor_latency`."""
    conditions, result = told.get("running_condition", {}), told.get("perf_result")
    parts = told.get("processor_latency") or told["chip_latency"]
    nodes = {
        _name(name): _not_negative(own.get("Total", own)["avg_time"])
        for name, own in told.get("model_latency", {}).items()
    }
    slowest = sorted(nodes.items(), key=lambda pair: -pair[1])
    left = [(name, time_ms) for name, time_ms in slowest if not _ON_BPU.match(name)]
    threads, model = conditions.get("thread_num"), conditions.get("model_name")
    return VendorFigure(
        file=file,
        tool="hrt_model_exec",
        is_estimate=False,
        model=_name(model) if model else None,
        accelerator_ms=_not_negative(parts["BPU_inference_time_cost"]["avg_time"]),
        cpu_ms=_not_negative(parts["CPU_inference_time_cost"]["avg_time"]),
        call_ms=_positive(result["average_latency"]) if result else None,
        subgraphs=dict([pair for pair in slowest if _ON_BPU.match(pair[0])][:_MOST_NAMED]),
        threads=None if threads is None else int(_positive(threads)),
        cpu_operators=dict(left[:_MOST_NAMED]) if nodes else None,
    )


def _objects(text: str) -> Iterator[Any]:
    """A profiler.log has two, with a line of stars between them."""
    decoder, position = json.JSONDecoder(object_pairs_hook=_unique), 0
    while (position := text.find("{", position)) >= 0:
        found, position = decoder.raw_decode(text, position)
        yield found


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if _repeats([key for key, _ in pairs]):
        raise ValueError("a key is there twice")
    return dict(pairs)


def _all(whole: re.Pattern[str], start: str, text: str) -> list[re.Match[str]]:
    """A line that begins as one of these and is not one would drop out of the sum unseen."""
    found = list(whole.finditer(text))
    if len(found) != len(re.findall(start, text, re.IGNORECASE)):
        raise _UnreadableError("has a latency that is cut short or respelt. Give it as printed.")
    if len(found) > _MOST_NAMED and whole is _ESTIMATE:
        raise _UnreadableError(f"has over {_MOST_NAMED} subgraphs. Give the log of one model.")
    return found


def _setting(key: str, value: str, text: str) -> str | None:
    found = re.findall(rf" {key} *: *({value}) *$", text, re.MULTILINE)
    return found[-1] if found else None


def _shape(written: str) -> list[int]:
    return [int(size) for size in re.findall(r"\d{1,9}", written)] or [1]


def _name(text: str) -> str:
    return one_line(text, _LONGEST_NAME)


def _repeats(names: list[str]) -> bool:
    return len(set(names)) < len(names)


def _not_negative(value: Any) -> float:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    if not (is_number and 0 <= value < 2**53 and math.isfinite(value)):
        raise _UnreadableError(
            f"has {one_line(repr(value), 40)} for a time or a count. Give it as the tool wrote it."
        )
    return float(value)


def _positive(value: Any) -> float:
    if not (number := _not_negative(value)):
        raise _UnreadableError("has 0 for a time or a count. Run the tool again.")
    return number
