"""Findings of the classes model, runtime and cpu_io, and their order."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from accelbench.operator_evidence import Roofs, VendorComparison, VendorFigure
from accelbench.report import Disclosure, Placement

from support.diagnoses import (
    WRONG,
    analysis,
    diagnosis,
    kinds,
    observation,
    sensor,
    sign,
    trial,
    usage,
)

CROWDED = observation(whole=usage(own=1.0, waited=1.0, other=1.0))
HALVED = (0.5, 0.5, 0.5)


def by_vendor(estimate_ms, measured_ms):
    return VendorComparison(
        figures=[VendorFigure(file="perf.log", tool="hb_perf", is_estimate=True)],
        estimate_ms=estimate_ms,
        measured_ms=measured_ms,
        measured_by="a tool",
        is_of_this_run=True,
    )


def test_a_healthy_run_is_told_only_where_the_models_work_goes():
    found = diagnosis(trials=[trial("threads", 2, 1, 1.9)])
    assert kinds(found) == ["model/workload"]
    assert found.findings[0].share_percent == pytest.approx(90)


def test_no_evidence_gives_no_finding_and_no_advice():
    found = diagnosis(threads=64, operators=analysis(types={}))
    assert (found.findings, found.experiment) == ([], None)
    assert found.null_reasons["experiment"] == "there is no finding"
    assert found.is_good()


def test_wrong_outputs_leave_no_figure_and_no_advice():
    found = diagnosis(check=WRONG, trials=[trial("threads", 32, 2, *HALVED)])
    assert (found.findings, found.experiment, found.frame_ms, found.stages) == ([], None, None, [])
    assert found.null_reasons["frame_ms"] == "the outputs are wrong"
    assert found.has_work()
    assert not found.is_good()


def test_unchecked_outputs_are_said_to_be():
    found = diagnosis(check=None, null_reasons={"check": "the model does not repeat itself"})
    assert "does not repeat itself" in found.notes[0]


@pytest.mark.parametrize(
    ("tried", "is_found"),
    [
        (trial("optimization", "off", "all", 0.7, 0.72, 0.69), True),
        (trial("optimization", "off", "all", 0.7, 0.72, 0.69, others=1.0), True),
        (trial("optimization", "off", "all", 0.7, 0.72), False),
        (trial("optimization", "off", "all", 0.5, 0.5, 0.99), False),
        (trial("optimization", "off", "all", 0.93, 0.92, 0.93), False),
        (trial("optimization", "off", "all", *HALVED, check=WRONG), False),
        (trial("optimization", "off", "all", *HALVED, change_percent=None), False),
        (trial("precision", "fp32", "int8", *HALVED, is_remedy=True), False),
        (trial("spinning", "0", "1", 0.8, 0.8, 0.8), True),
        (trial("spinning", "0", "1", 0.8, 0.8, 0.8, others=1.0), False),
        (trial("threads", 2, 1, *HALVED), True),
        (trial("threads", 2, 1, 0.85, 0.85, 0.85), False),
        (trial("threads", 2, 1, *HALVED, baseline_ms=0.01), False),
        (trial("threads", 2, 1, *HALVED, others=0.5), False),
        (trial("threads", 2, 1, *HALVED, others=None), False),
    ],
)
def test_a_setting_is_blamed_only_by_a_trial_that_bears_it_out(tried, is_found):
    found = diagnosis(trials=[tried])
    assert [one.class_ for one in found.findings] == ["runtime"] * is_found + ["model"]


def test_fewer_threads_that_gain_beside_a_hog_are_the_systems_remedy():
    found = diagnosis(observation=CROWDED, trials=[trial("threads", 2, 1, *HALVED, others=1.0)])
    assert kinds(found) == ["system/cpu_contention", "model/workload"]
    assert found.experiment.change.flag == ["--threads", "1"]


def test_a_gain_under_load_that_the_window_did_not_see_is_only_noted():
    found = diagnosis(trials=[trial("threads", 2, 1, *HALVED, others=1.0)])
    assert kinds(found) == ["model/workload"]
    assert "no fault of the runtime" in found.notes[0]


@pytest.mark.parametrize(("waited", "first"), [(20.0, "runtime"), (1.0, "system")])
def test_more_threads_than_cores_on_a_busy_machine_must_queue_behind_each_other(waited, first):
    seen = observation(whole=usage(own=1.3, waited=waited, other=0.7))
    tried = trial("threads", 32, 2, 0.2, 0.2, 0.2, others=0.7)
    assert diagnosis(threads=32, observation=seen, trials=[tried]).findings[0].class_ == first


def test_a_loss_comes_before_the_models_work_and_is_not_charged_to_it_again():
    operators = analysis(sign("dominant_operator", 0.9))
    tried = trial("optimization", "off", "all", 0.8, 0.8, 0.8)
    found = diagnosis(operators=operators, trials=[tried])
    assert kinds(found) == ["runtime/setting", "model/dominant_operator"]
    assert [one.share_percent for one in found.findings] == pytest.approx([20, 72])


def test_a_small_loss_comes_after_the_models_work():
    found = diagnosis(observation=observation(8.5, post_processing=1.5))
    assert kinds(found) == ["model/workload", "cpu_io/post_processing"]


@pytest.mark.parametrize(
    "stage", ["pre_processing", "input_preparation", "output_readback", "post_processing"]
)
def test_a_slow_stage_is_found_with_its_share(stage):
    found = diagnosis(observation=observation(10, **{stage: 30}))
    assert kinds(found)[0] == f"cpu_io/{stage}"
    assert [one.share_percent for one in found.findings] == pytest.approx([75, 22.5])
    assert sum(one.share_percent or 0 for one in found.stages) == pytest.approx(100)
    assert all(one.null_reasons["mean_ms"] for one in found.stages if one.mean_ms is None)


def test_the_cost_of_calling_a_stage_is_no_finding():
    seen = observation(0.004, output_readback=0.006)
    assert kinds(diagnosis(observation=seen, operators=None)) == []


def test_writing_large_outputs_counts_with_their_readback():
    operators = analysis(sign("large_outputs", 0.8, "Tile"), types={"Tile": (1, 0.8)})
    found = diagnosis(observation=observation(10, output_readback=10), operators=operators)
    assert kinds(found) == ["cpu_io/output_readback"]
    assert found.findings[0].share_percent == pytest.approx(90)


@pytest.mark.parametrize(
    ("kind", "operator", "changes", "first"),
    [
        ("layout_conversions", "Transpose", {"in_model": {"Transpose": 8}}, "model"),
        ("layout_conversions", "Transpose", {"in_model": {"Transpose": 1}}, "runtime"),
        ("precision_conversions", "Convert", {"in_model": {"Cast": 8}}, "model"),
        ("precision_conversions", "Cast", {}, "runtime"),
        ("precision_conversions", "Cast", {"in_model": {"Cast": 8}, "asked": "fp16"}, "runtime"),
        ("cpu_fallback", "Det", {"device": "cuda"}, "runtime"),
        ("partitioned_graph", "Det", {"device": "cuda"}, "runtime"),
        ("tiny_operators", "Add", {}, "model"),
    ],
)
def test_a_sign_is_classed_by_who_put_it_there(kind, operator, changes, first):
    operators = analysis(sign(kind, 0.6, operator, 8), types={operator: (8, 0.6)})
    assert kinds(diagnosis(operators=operators, **changes)) == [f"{first}/{kind}"]


@pytest.mark.parametrize(
    ("share", "ratios", "is_found"),
    [(0.15, (), False), (0.3, (1.4,), False), (0.3, (0.8, 0.8, 0.8), True)],
)
def test_a_runtimes_reordering_is_no_fault_if_it_pays_for_itself(share, ratios, is_found):
    operators = analysis(sign("layout_conversions", share, "ReorderInput"))
    tried = [trial("optimization", "all", "extended", *ratios)] if ratios else []
    found = kinds(diagnosis(operators=operators, trials=tried))
    assert found == ["runtime/layout_conversions"] * is_found + ["model/workload"]


def test_a_fallback_that_was_not_timed_is_found_with_no_share():
    placement = Placement(partitions=2, device_nodes=40, cpu_operators={"Det": 3})
    disclosure = Disclosure(placement=placement)
    (only,) = diagnosis(device="npu", disclosure=disclosure, operators=None).findings
    assert (only.class_, only.kind, only.share_percent) == ("runtime", "cpu_fallback", None)
    assert "3 Det" in only.evidence[0].text


def test_partitions_and_their_trial_are_one_finding():
    operators = analysis(sign("partitioned_graph", 0.5, "Det"), sign("cpu_fallback", 0.2, "Det"))
    tried = trial("backend", "onnxruntime:cuda", "onnxruntime:cpu", 0.3, 0.3, 0.3)
    (only,) = diagnosis(device="cuda", operators=operators, trials=[tried]).findings
    assert (only.kind, only.share_percent) == ("partitioned_graph", pytest.approx(70))
    assert [one.source for one in only.evidence] == ["profile", "profile", "trial"]


@pytest.mark.parametrize(("seen", "is_found"), [(observation(), True), (CROWDED, False)])
def test_figures_from_different_moments_are_compared_only_on_a_quiet_machine(seen, is_found):
    vendor = by_vendor(3.0, 9.0)
    roofs = Roofs(precision="int8", macs_per_s=1e12, bandwidths=[], call_ms=4.0)
    operators = analysis(types={}, vendor=vendor, roofs=roofs)
    found = diagnosis(device="npu", observation=seen, operators=operators)
    runtime = {one.kind: one.share_percent for one in found.findings if one.class_ == "runtime"}
    assert runtime == pytest.approx({"over_estimate": 60, "tiny_calls": 40} if is_found else {})


def test_a_call_near_the_vendors_estimate_is_the_models_own_work():
    found = diagnosis(device="npu", operators=analysis(types={}, vendor=by_vendor(9.0, 9.5)))
    assert kinds(found) == ["model/workload"]
    source = found.sources[found.findings[0].evidence[0].source]
    assert (source.runtime, source.model_sha256) == ("hb_perf, of an unknown version", None)


@pytest.mark.parametrize("estimate_ms", [3.0, 9.0])
def test_the_vendors_figures_are_no_evidence_for_a_run_on_another_backend(estimate_ms):
    vendor = replace(by_vendor(estimate_ms, 9.5), is_of_this_run=False)
    assert kinds(diagnosis(operators=analysis(types={}, vendor=vendor))) == []


def test_a_slow_profile_of_the_vendors_is_not_charged_to_a_call_that_meets_the_estimate():
    found = diagnosis(device="npu", operators=analysis(types={}, vendor=by_vendor(9.0, 90.0)))
    assert kinds(found) == ["model/workload"]


def test_a_sign_from_the_vendors_profile_names_that_as_its_source():
    fallback = replace(sign("cpu_fallback", 0.5), source="vendor")
    operators = analysis(fallback, types={}, vendor=by_vendor(5.0, 5.0))
    (only,) = diagnosis(device="npu", operators=operators).findings
    assert [one.source for one in only.evidence] == ["vendor"]


def test_large_and_small_figures_are_written_without_an_exponent():
    seen = replace(observation(10, input_preparation=5, output_readback=5), input_bytes=64)
    slow = trial("optimization", "off", "all", *HALVED, baseline_ms=25_000)
    found = diagnosis(observation=replace(seen, output_bytes=2**31), trials=[slow])
    seen = observation(slowed=2.0)
    shared = diagnosis(sensor("bandwidth:ddr", "MB/s", 4000, 12_000), observation=seen)
    texts = str([one.evidence for one in (*found.findings, *shared.findings)])
    for words in ("for 64 bytes", "for 2,048.0 MB", "25,000 to 12,500", "was 12,000 MB/s"):
        assert words in texts


SIGNS = st.builds(
    sign,
    st.sampled_from(
        [
            *("cpu_fallback", "partitioned_graph", "tiny_operators", "large_outputs"),
            *("layout_conversions", "precision_conversions", "dominant_operator"),
        ]
    ),
    st.floats(0.02, 1),
)


@given(
    signs=st.lists(SIGNS, max_size=3, unique_by=lambda one: one.kind),
    other=st.floats(0, 1.9),
    ratio=st.floats(0.01, 3),
    around_ms=st.floats(0.001, 50),
    mhz=st.integers(100, 1800),
    device=st.sampled_from(["cpu", "cuda"]),
)
def test_every_finding_has_evidence_a_source_and_a_possible_share(
    signs, other, ratio, around_ms, mhz, device
):
    seen = observation(whole=usage(2 - other, other, other), output_readback=around_ms)
    found = diagnosis(
        sensor("clock:policy0", "MHz", mhz, limit=1800),
        device=device,
        observation=replace(seen, slices=seen.slices[:5]),
        operators=analysis(*signs),
        trials=[trial("threads", 2, 1, ratio, ratio, ratio, others=other)],
    )
    assert (found.experiment is None) == (not found.findings)
    for finding in found.findings:
        assert 0 <= finding.share_percent <= 100.001
        assert finding.evidence
        for source in (found.sources[figure.source] for figure in finding.evidence):
            assert (source.command, source.model_sha256) == (found.command, found.model.sha256)
            assert source.runtime.endswith("1.0")
            assert source.boundary
