"""From a profile with known times to estimates, shares and signs."""

import time

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from accelbench.diagnosis.operators import costs, overhead
from accelbench.diagnosis.operators.planned import Graph, Node
from accelbench.diagnosis.operators.profiling import Profile

from support.profiles import analysed, floats, product, ran

HEALTHY = [product(2.0) for _ in range(4)]


def shares(found):
    return {one.kind: round(one.share, 3) for one in found.signs}


def corrected(true_us, inside_us, between_us, drift=1.0, floor_us=0.0, plain_us=None):
    executed = [ran("Add", (us * drift + inside_us) / 1e3) for us in true_us]
    profiled_us = drift * sum(true_us) + (inside_us + between_us) * len(true_us)
    plain_ns = 1e3 * (plain_us or sum(true_us))
    profile = Profile(executed, 30, plain_ns, 1e3 * profiled_us, [], 1e3 * floor_us)
    times_ms, profiling = overhead.remove(profile)
    return [1e3 * ms for ms in times_ms], profiling


def test_the_profilers_cost_is_not_passed_off_as_the_small_operators():
    true_us = [3000] + [0.5] * 1000
    times_us, profiling = corrected(true_us, inside_us=5, between_us=6)
    assert times_us == pytest.approx(true_us)
    assert profiling.removed_ms == pytest.approx(5.005)
    assert (profiling.plain_ms, profiling.profiled_ms) == pytest.approx((3.5, 14.511))


def test_drift_between_the_two_sessions_does_not_wipe_out_small_operators():
    times_us, _ = corrected([10_000, 10_000, 100], inside_us=5, between_us=6, drift=1.3)
    assert times_us[2] == pytest.approx(100, rel=0.2)


def test_the_calibrated_cost_comes_off_even_where_noise_hides_it():
    times_us, profiling = corrected([900, 1, 1], 5, 6, floor_us=5, plain_us=1000)
    assert times_us == pytest.approx([900, 1, 1])
    assert profiling.outside_ms == pytest.approx(0.098)


@given(
    st.lists(st.floats(0.1, 1e4), min_size=1, max_size=30),
    *[st.floats(0, 20)] * 2,
    st.floats(0.5, 2),
    st.floats(0, 20),
)
def test_times_keep_their_order_and_never_add_up_to_more_than_the_call(true_us, a, b, drift, floor):
    times_us, profiling = corrected(sorted(true_us), a, b, drift, floor)
    assert times_us == sorted(times_us) and times_us[0] >= 0
    assert sum(times_us) / 1e3 + profiling.outside_ms == pytest.approx(profiling.plain_ms)


def test_an_operator_takes_the_longer_of_its_macs_and_its_bytes():
    big = (1, 2**22)
    found = analysed(product(4.0), ran("Add", 6.0, [big, big], [big]))
    adding, multiplying = found.slowest
    assert (multiplying.macs, multiplying.moved_bytes) == (10**7, 4 * (100_000 + 100_000 + 10_000))
    assert (multiplying.estimate_ms, multiplying.bound) == (pytest.approx(1.0), "compute")
    assert (adding.estimate_ms, adding.bound) == (pytest.approx(12 * 2**22 / 1e7), "memory")
    assert (found.estimate_ms, found.bound) == (pytest.approx(1 + adding.estimate_ms), "memory")


def test_weights_come_from_memory_once_the_whole_models_outgrow_the_cache():
    alone, among = (analysed(*[product(1.0, rows=1)] * n).slowest[0] for n in (1, 50))
    assert alone.estimate_ms == pytest.approx(0.01)  # Its MACs: the cache holds 400 kB.
    assert (among.estimate_ms, among.bound) == (pytest.approx(0.04, rel=0.01), "memory")


def test_a_lookup_reads_only_the_rows_that_it_gives_and_a_view_reads_nothing():
    table = ran("Gather", 2.0, [(50_000, 64), (1, 2)], [(1, 2, 64)], weight_bytes=12_800_000)
    assert [one.moved_bytes for one in analysed(table, ran("Reshape", 1.0)).slowest] == [1024, 0]


@pytest.mark.parametrize("left", [(8, 30, 50), (8, 50, 30)])
def test_a_transposed_factor_is_counted_by_the_size_that_is_summed(left):
    (row,) = analysed(ran("FusedMatMul", 1.0, [left, (8, 50, 20)], [(8, 30, 20)])).slowest
    assert row.macs == 8 * 30 * 20 * 50


def test_an_estimate_above_the_measured_time_stays_and_is_doubted():
    found = analysed(product(0.5))
    assert found.estimate_ms == pytest.approx(1.0)
    assert "no bound here" in found.notes[0] and "1 operator ran quicker" in found.notes[1]


def test_work_that_no_row_holds_is_still_in_the_total():
    graph = Graph(nodes=[], macs_counted=3 * 10**7)
    found = analysed(product(4.0), ran("Attention", 9.0), graph=graph)
    unknown = found.slowest[0]
    assert (unknown.macs, unknown.estimate_ms) == (None, None)
    assert {"macs", "estimate_ms"} <= set(unknown.null_reasons)
    assert (found.macs, found.estimate_ms) == (3 * 10**7, pytest.approx(3.0))
    assert "is not known" in found.notes[0]


def test_a_partition_has_no_macs_while_a_product_is_in_no_row():
    def multiplying(name):
        ends = {"inputs": None, "outputs": None, "weight_bytes": 0, "is_inner": False}
        return Node(name=name, operator="MatMul", results=[], readers=[], macs=500, **ends)

    for second, macs in (("second", 1000), ("", None)):
        graph = Graph(nodes=[multiplying("first"), multiplying(second)], macs_counted=1000)
        part = ran("subgraph", 2.0, is_partition=True, sources=["first", second])
        found = analysed(part, graph=graph)
        assert (found.slowest[0].macs, found.macs) == (macs, 1000)


def test_a_profile_gives_the_total_only_if_it_holds_all_that_the_graph_counted():
    for counted, macs in ((10**7, 10**7), (2 * 10**7, None)):
        graph = Graph(nodes=[], macs_counted=counted, why_uncounted="a custom operator")
        assert analysed(product(4.0), graph=graph).macs == macs


def test_without_roofs_there_is_no_estimate():
    found = analysed(*HEALTHY, roofs=None)
    assert (found.estimate_ms, found.null_reasons["estimate_ms"]) == (None, "it is an artifact")
    assert found.slowest[0].share == 0.25


def test_equal_layers_and_a_few_quick_operators_show_no_sign():
    assert (
        analysed(*HEALTHY[:2], *[ran("Add", 0.001)] * 200, ran("Cast", 0.01), *HEALTHY).signs == []
    )
    assert analysed(*HEALTHY[:2]).signs == []


@pytest.mark.parametrize(
    ("planted", "expected"),
    [
        ([ran("Erf", 12.0)], {"dominant_operator": 0.6}),
        ([ran("Transpose", 12.0)], {"layout_conversions": 0.6}),
        ([ran("Cast", 1.0), ran("DequantizeLinear", 1.0)], {"precision_conversions": 0.2}),
        ([ran("Add", 0.004)] * 2000, {"tiny_operators": 0.499}),
        ([ran("Add", 8.0, turns=2000)], {"tiny_operators": 0.499, "dominant_operator": 0.5}),
        ([ran("Det", 2.0, fell_back=True)], {"cpu_fallback": 0.2}),
        ([ran("Tile", 12.0, gives=[(1, 2**20)])], {"large_outputs": 0.6}),
        (
            [ran("Tile", 12.0, gives=[(2, 2**19)]), ran("Reshape", 0, [(2, 2**19)], [(1, 2**20)])],
            {"large_outputs": 0.6},
        ),
        ([ran("Erf", 12.0, [(1, 2**20)], [(1, 2**20)])], {"dominant_operator": 0.6}),
        ([ran("subgraph", 12.0, is_partition=True)], {}),
    ],
)
def test_a_planted_cause_shows_with_its_share(planted, expected):
    assert shares(analysed(*HEALTHY, *planted, outputs=[(1, 2**20)])) == expected


def test_partitions_cost_what_lies_between_them_and_entering_each():
    part, left = ran("subgraph", 2.0, is_partition=True), ran("Det", 1.0, fell_back=True)
    found = analysed(left, part, ran("MemcpyToHost", 1.0), left, part, left, part)
    assert shares(found) == {"partitioned_graph": 0.31, "cpu_fallback": 0.3}
    assert (found.signs[0].count, found.signs[0].operators[0]) == (3, "a Det (Det)")


def test_a_device_that_only_queues_still_shows_what_fell_back():
    found = analysed(product(None), ran("Det", 2.0, fell_back=True), plain_ms=5.0)
    assert shares(found) == {"cpu_fallback": 0.4}
    assert "only queues" in found.slowest[1].null_reasons["time_ms"]
    assert found.profiling.outside_ms is None


def test_matching_equal_operators_to_their_nodes_takes_linear_time():
    ends = {"inputs": floats((1, 64)), "outputs": floats((1, 64))}
    told = {"results": [], "readers": [], "macs": 7, "weight_bytes": 0, "is_inner": False}
    nodes = [Node(name=f"n{n}", operator="Einsum", **ends, **told) for n in range(6000)]
    began_s = time.process_time()
    found = costs.of_executed([ran("Einsum", 0.01)] * len(nodes), nodes)
    assert time.process_time() - began_s < 1  # Each against each takes ten times that.
    assert {one.macs for one in found} == {7}


def test_what_is_stored_is_bounded_whatever_the_graph():
    many = [ran(f"Kind{n % 500}", 0.01, name="n" * 5000) for n in range(1000)]
    found = analysed(*many)
    assert (found.operator_count, len(found.slowest), len(found.types)) == (1000, 200, 60)
    assert sum(one.count for one in found.types) == 1000
    assert len(msgspec.json.encode(found)) < 120_000
