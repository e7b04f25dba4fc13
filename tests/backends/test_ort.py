import numpy as np
import onnxruntime
import pytest

from accelbench.backend_findings import Findings
from accelbench.backends import ort
from accelbench.backends.ort_session import OrtSession

from support.sessions import load


def assert_each_call_computes(session):
    feed = {"x": np.ones((2, 16), np.float32)}
    call = session.bind(feed)
    feed["x"] *= 3
    call()
    assert (session.outputs()["y"] == 3).all()


def test_the_tuned_call_really_computes(relu):
    session = load(relu)
    assert_each_call_computes(session)
    assert session.findings().settings["call"] == "run_with_iobinding, unwrapped"


def test_a_runtime_without_the_private_names_gets_the_public_call(relu):
    class PublicOnly:
        def __init__(self, inner):
            self.inner = inner

        def __getattr__(self, name):
            if name.startswith("_"):
                raise AttributeError(name)
            return getattr(self.inner, name)

    inner = PublicOnly(onnxruntime.InferenceSession(str(relu)))
    session = OrtSession(inner, Findings(), on_cpu=True, shares=False)
    assert_each_call_computes(session)
    assert session.findings().settings["call"] == "run_with_iobinding"


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (MemoryError(), "oom"),
        (RuntimeError("NOT_IMPLEMENTED : Could not find an implementation for Erf"), "unsupported"),
        (RuntimeError("/src/a.cc:7 void f(const TensorShape&) index 9 is out of range"), "crash"),
    ],
)
def test_a_failure_is_judged_by_its_message_and_not_its_signature(error, kind):
    assert ort.failure(error).kind == kind
