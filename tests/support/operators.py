"""Take a model through the real counting, profile and roofs, in any backend's interpreter."""

import os
import subprocess
from pathlib import Path

import msgspec

from accelbench import config, guest, preparation
from accelbench.backends import interpreters
from accelbench.config import Config, ModelSection
from accelbench.diagnosis.operators import counting
from accelbench.messages import Identified, Prepared
from accelbench.operator_evidence import Analysis

from . import operators_guest
from .evidence import model_requests
from .own import ignore


def prepared(model, scratch, python=None, **section):
    """`section` is the model's table in the config."""
    own = config.validate({"threads": 1, **section}, ModelSection)
    (asked,) = model_requests([str(model)], Config(), None, own, None)
    choice = interpreters.settled(asked.backend, {})
    runtime = _in(python, "identify", (choice,), Identified)
    made = preparation.prepare(asked, runtime, scratch, ignore)
    return _in(python, "convert", (made,), Prepared) if runtime.converts else made


def studied(model, scratch, batch=1, python=None, **section):
    ready = prepared(model, scratch, python, **section)
    return _in(python, "study", (ready, batch, counting.plan(ready, batch)), Analysis)


def _in(python, task, arguments, gives):
    if python is None:
        return operators_guest.TASKS[task][0](*arguments)
    places = {guest.PLACES_VARIABLE: guest.places(), "PYTHONPATH": str(Path(__file__).parents[1])}
    done = subprocess.run(
        [python, guest.__file__, operators_guest.__name__, task],
        input=msgspec.json.encode(arguments),
        env=os.environ | places,
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr.decode()
    return msgspec.json.decode(done.stdout.splitlines()[-1], type=gives)
