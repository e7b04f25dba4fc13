"""What is tried, what is proposed, and when a prediction has held."""

from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from accelbench.backends import registry
from accelbench.diagnosis import conclude, experiment, trials

from support.diagnoses import CONDITIONS, analysis, case, diagnosis, observation, sign, trial


def choice(backend="onnxruntime", precision=None, **options):
    return replace(registry.choose(backend, options, 2), precision=precision)


@pytest.mark.parametrize(
    ("evidence", "chosen", "flags"),
    [
        ({"threads": 1}, choice(), []),
        ({"threads": 2}, choice(), ["--threads 1"]),
        ({"threads": 32}, choice(), ["--threads 2"]),
        ({"device": "cuda"}, choice("onnxruntime:cuda"), []),
        ({"threads": 1}, choice(optimization="off"), ["--option optimization=all"]),
        ({"threads": 1}, choice(precision="fp16"), ["--precision fp32"]),
        ({"device": "gpu"}, choice("onnxruntime:openvino", device_type="GPU"), []),
        (
            {"threads": 1, "operators": analysis(sign("layout_conversions", 0.3, "ReorderInput"))},
            choice(),
            ["--option optimization=extended"],
        ),
        (
            {"device": "cuda", "operators": analysis(sign("cpu_fallback", 0.3))},
            choice("onnxruntime:cuda"),
            ["--backend onnxruntime:cpu"],
        ),
    ],
)
def test_each_suspect_changes_one_setting_to_one_that_the_backend_takes(evidence, chosen, flags):
    changes = list(trials.suspects(case(**evidence), chosen))
    assert [" ".join(one.flag) for one in changes] == flags
    for changed in (trials.changed(chosen, one) for one in changes):
        assert changed != chosen
        assert registry.KINDS[changed.name].settle(changed) == changed


@pytest.mark.parametrize(
    ("evidence", "backend", "flag"),
    [
        ({"threads": 1}, "onnxruntime", ["--threads", "2"]),
        ({}, "onnxruntime", ["--precision", "int8"]),
        ({"device": "cuda"}, "onnxruntime:cuda", ["--precision", "fp16"]),
        ({"operators": analysis(types={"Softmax": (9, 0.9)})}, "onnxruntime", None),
        ({"observation": observation(pre_processing=30)}, "onnxruntime", None),
    ],
)
def test_a_remedy_is_tried_only_for_the_models_own_work(evidence, backend, flag):
    seen = case(**evidence)
    remedy = trials.remedy(seen, choice(backend), conclude.strongest(seen))
    assert (remedy and remedy.flag) == flag


@pytest.mark.parametrize(
    "difference",
    [{"model_sha256": "b"}, {"shapes": {"x": [1, 5]}}, {"batch": 2}, {"cpus": [0]}, {"warmup": 0}],
)
def test_times_taken_under_other_conditions_are_not_compared(difference):
    assert trials.unlike(CONDITIONS, replace(CONDITIONS)) is None
    assert next(iter(difference)) in trials.unlike(CONDITIONS, replace(CONDITIONS, **difference))


def test_a_trial_gives_the_prediction_and_the_command_spares_earlier_files():
    command = ["bench", "diagnose", "m.onnx", "--report", "r.json", "--trace=t.json", "--try"]
    tried = trial("optimization", "off", "all", 0.5, 0.6, 0.7)
    proposed = diagnosis(trials=[tried], command=command).experiment
    assert proposed.change.flag == ["--option", "optimization=all"]
    assert (proposed.expected_change_percent, proposed.threshold_percent) == (-40, 20)
    assert proposed.command == ["bench", "diagnose", "m.onnx", "--try"]


@pytest.mark.parametrize(("ratio", "is_proposed"), [(0.5, True), (0.97, False)])
def test_a_remedy_is_proposed_only_if_it_gained(ratio, is_proposed):
    tried = trial("precision", "fp32", "int8", ratio, ratio, ratio, is_remedy=True)
    proposed = diagnosis(trials=[tried]).experiment
    assert (proposed.change == tried.change) is is_proposed
    assert proposed.basis.startswith("not tried") is not is_proposed


@pytest.mark.parametrize(
    ("interval", "changes", "held"),
    [
        ((-45, -25), {}, True),
        ((-45, -15), {}, None),
        ((-15, -5), {}, False),
        ((5, 15), {}, False),
        (None, {}, None),
        ((-45, -25), {"has_wrong_outputs": True}, False),
        ((-45, -25), {"outputs_agree": False}, False),
    ],
)
def test_a_prediction_holds_only_if_the_whole_interval_is_a_gain(interval, changes, held):
    found = diagnosis(trials=[trial("optimization", "off", "all", 0.6, 0.6, 0.6)])
    figures = {"interval_percent": interval, "change_percent": interval and sum(interval) / 2}
    usual = {"has_wrong_outputs": False, "outputs_agree": True, "pairs": 6, "reason": "too few"}
    outcome = experiment.outcome(found.experiment, SimpleNamespace(**figures | usual | changes))
    assert outcome.held is held
    tried = replace(found, experiment=replace(found.experiment, outcome=outcome))
    assert tried.is_good() is (held is True)
