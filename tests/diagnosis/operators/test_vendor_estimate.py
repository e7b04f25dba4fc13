"""D-Robotics' outputs, as people save them, and what may be set beside what."""

import json
import math
import re

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from accelbench.diagnosis.operators import vendor_files
from accelbench.diagnosis.operators.vendor_estimate import Subject, compare
from accelbench.errors import InputError
from accelbench.protocol import DiagnoseSpec

from support.vendor_outputs import mapper_log, perf_log, printed, profiler_log, subgraph_json

ON_BOARD = Subject(batch=1, shapes=[[1, 3, 32, 32]], artifact="net.bin", submit_and_wait_ms=4.0)
ALL_ON_BPU = mapper_log(middle="BPU  id(0)")
SAMPLES = [mapper_log(), perf_log(), subgraph_json(0), printed(), profiler_log()]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")

    def read_all(*texts, encoding="utf-8"):
        paths = [folder / f"{index}.log" for index in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_bytes(text.encode(encoding))
        return vendor_files.read_all(paths)

    return read_all


@pytest.mark.parametrize("log", [mapper_log, perf_log])
def test_an_estimate_is_the_sum_of_its_subgraphs_for_a_whole_batch(read, log):
    (found,) = read(log(batch=2))
    assert (found.is_estimate, found.model, found.batch) == (True, "net", 2)
    assert found.accelerator_ms == pytest.approx(1.7505)
    assert list(found.subgraphs) == ["net_subgraph_0", "net_subgraph_1"]
    assert found.moved_bytes == 2 * 7300


def test_the_compilers_log_tells_the_shapes_and_the_nodes_left_on_the_cpu(read):
    (found,) = read(mapper_log(batch=2))
    assert (found.shapes, found.cpu_operators) == ([[2, 3, 32, 32]], {"soft (Softmax)": None})
    assert read(perf_log())[0].cpu_operators is None


@pytest.mark.parametrize("parts", ["processor_latency", "chip_latency"])
def test_a_profile_tells_the_accelerators_part_from_the_cpus(read, parts):
    (found,) = read(f"ucp_version: 1\n{profiler_log(parts=parts)}")
    assert (found.accelerator_ms, found.cpu_ms, found.call_ms) == (2.0, 2.75, 5.0)
    assert (len(found.subgraphs), len(found.cpu_operators)) == (2, 3)


def test_what_the_board_printed_is_a_whole_call_and_no_accelerators_part(read):
    whole, frames = read(printed(3), "Infer time: 9.0 ms\nInfer time: 4 ms\nInfer time: 4.5 ms\n")
    assert (whole.call_ms, whole.threads, whole.accelerator_ms) == (5.0, 3, None)
    assert frames.call_ms == 4.5


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", SAMPLES, ids=range(len(SAMPLES)))
def test_a_file_saved_on_windows_reads_the_same(read, text, encoding):
    assert read(text.replace("\n", "\r\n"), encoding=encoding) == read(text)


@pytest.mark.parametrize(
    ("texts", "words"),
    [
        (["hello"], "has no latency"),
        ([mapper_log() * 2], "more than one run"),
        ([printed(1) + printed(2)], "more than one run"),
        ([profiler_log() * 2], "more than one run"),
        ([mapper_log().partition("End to")[0]], "ends before"),
        ([mapper_log().replace("250.5 us", "250,5 us")], "cut short or respelt"),
        ([printed().replace("5.000000", "5.00.000")], "cut short or respelt"),
        ([f"FPS={10**14}, latency = {10**14} us"], "for a time or a count"),
        ([profiler_log()[:-20]], "is damaged"),
        ([subgraph_json(0, 0)], "has 0 for a time"),
        ([subgraph_json(0).replace("1500.0", "NaN")], "has nan for a time"),
        ([mapper_log(), perf_log()], "estimate the same work"),
        ([subgraph_json(0), subgraph_json(0)], "estimate the same work"),
        ([profiler_log(), profiler_log(2)], "both profiles"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_would_mislead_is_refused_with_the_cause(read, texts, words):
    with pytest.raises(InputError, match=words):
        read(*texts)


@given(st.sampled_from(SAMPLES), st.integers(0, 1200), st.integers(0, 30), st.text('{}[]":,09 x\n'))
def test_a_damaged_file_is_read_or_refused_and_never_a_traceback(read, text, at, cut, put):
    at %= len(text)
    try:
        found = read(text[:at] + put + text[at + cut :])
    except InputError as error:
        assert "\n" not in str(error)
    else:
        json.dumps(compare(found, ON_BOARD)[0].estimate_ms, allow_nan=False)


def test_the_estimate_stands_beside_the_accelerators_part_and_not_the_call(read):
    found, signs = compare(read(mapper_log(), profiler_log()), ON_BOARD)
    assert (found.estimate_ms, found.measured_ms) == (pytest.approx(1.7505), 2.0)
    assert {one.kind: one.share for one in signs} == {
        "cpu_fallback": 0.4,
        "precision_conversions": 0.1,
        "layout_conversions": 0.05,
        "partitioned_graph": 0.55,
    }
    assert "hash" in found.unchecked[0]
    assert (found.is_of_this_run, {one.source for one in signs}) == (True, {"vendor"})


def test_a_profile_of_no_time_at_all_gives_no_signs(read):
    timed = profiler_log().partition("***")[2]
    (figure,) = read(re.sub(r'"avg_time": [\d.]+', '"avg_time": 0', timed))
    assert compare([figure], ON_BOARD)[1] == []


def test_our_own_time_counts_only_where_the_log_shows_no_operator_on_the_cpu(read):
    assert compare(read(ALL_ON_BPU), ON_BOARD)[0].measured_ms == 4.0
    for text in (mapper_log(), perf_log()):
        found, _ = compare(read(text, printed()), ON_BOARD)
        assert found.measured_ms is None
        assert "operators on the CPU" in found.null_reasons["measured_ms"]


def test_a_run_on_another_backend_is_never_set_beside_the_estimate(read):
    elsewhere = ON_BOARD._replace(artifact=None)
    assert compare(read(ALL_ON_BPU), elsewhere)[0].measured_ms is None
    found, signs = compare(read(mapper_log(), profiler_log()), elsewhere)
    assert (found.measured_ms, found.is_of_this_run, signs) == (2.0, False, [])


@pytest.mark.parametrize(
    ("texts", "null", "words"),
    [
        ([mapper_log(batch=2)], "estimate_ms", "is of batch 2, and batch 1"),
        ([perf_log(batch=4)], "estimate_ms", "is of batch 4"),
        ([mapper_log(shape="1x3x64x64")], "estimate_ms", "1x3x64x64, and 1x3x32x32"),
        ([mapper_log(), profiler_log(model="other")], "measured_ms", "of the model net"),
        ([subgraph_json(1)], "estimate_ms", "is missing"),
        ([subgraph_json(0), profiler_log()], "estimate_ms", "ran 2 subgraphs"),
        ([mapper_log(), profiler_log(threads=4)], "measured_ms", "hold a queue"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_figures_of_different_things_are_not_compared(read, texts, null, words):
    found, _ = compare(read(*texts), ON_BOARD)
    assert getattr(found, null) is None
    assert words in found.null_reasons[null]


@pytest.mark.parametrize("time_ms", [-1.0, math.inf, math.nan])
def test_a_clients_figure_that_is_no_time_is_refused(time_ms):
    figure = {"file": "a.log", "tool": "hb_perf", "is_estimate": True, "accelerator_ms": time_ms}
    with pytest.raises(msgspec.ValidationError, match="accelerator_ms"):
        msgspec.msgpack.decode(msgspec.msgpack.encode({"vendor": [figure]}), type=DiagnoseSpec)


def test_the_subgraphs_files_add_up(read):
    found, _ = compare(read(subgraph_json(1, 26.4), subgraph_json(0)), ON_BOARD)
    assert found.estimate_ms == pytest.approx(1.5264)
    assert "that every subgraph's JSON was given" in found.unchecked
