"""What is asked of the process in the backend's interpreter, and what it answers, in files."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

import msgspec

from accelbench.backend_findings import Findings
from accelbench.backends.kind import Kind
from accelbench.errors import InputError
from accelbench.job import BackendChoice
from accelbench.messages import Identified
from accelbench.report import Reason, Record

Step = Literal["converting", "loading", "running"]

BY_HAND = (
    "Write the tiny models with `bench probe --save FOLDER`, convert each, and check it with "
    "`bench run --models TINY.onnx --inputs TINY.inputs.npz --artifact CONVERTED --precision P`"
)


class Answer(Record, frozen=True, kw_only=True):
    """To a `BackendChoice` first, and then to each `Prepared`."""

    runtime: Identified | None = None
    addresses_bytes: int | None = None  # With `runtime`.
    findings: Findings | None = None  # The outputs are in the model's scratch folder.
    failure: Reason | None = None
    step: Step | None = None  # At which it failed.
    refusal: str | None = None  # The backend cannot be used at all, and the user can mend that.


def require_onnx(choice: BackendChoice, kind: Kind) -> None:
    if kind.device(choice).needs_artifact:
        raise InputError(f"{choice.label} loads no ONNX, and so cannot be probed. {BY_HAND}.")


def question_path(folder: Path, number: int) -> Path:
    return folder / f"question-{number}"


def answer_path(folder: Path, number: int) -> Path:
    return folder / f"answer-{number}"


def notices_path(folder: Path) -> Path:
    return folder / "notices"


def post(path: Path, message: object) -> None:
    """It appears whole."""
    (partial := path.with_suffix(".partial")).write_bytes(msgspec.json.encode(message))
    partial.replace(path)
