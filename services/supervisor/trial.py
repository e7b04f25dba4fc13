"""What is known of how a backend runs one model, and the trials that find it out."""

from __future__ import annotations

from accelbench import messages as m
from accelbench.backend_findings import Findings
from accelbench.job import ModelRequest
from accelbench.measure import disclose, precision
from accelbench.report import Backend, Disclosure, Reason

from . import workers
from .assignment import Assignment
from .children import ChildFailedError


class Trial:
    def __init__(
        self, work: Assignment, request: ModelRequest, prepared: m.Prepared | None
    ) -> None:
        self._work, self._request, self._prepared = work, request, prepared
        self._findings: Findings | None = None
        self._self_timed = False
        self._manner: str | None = None
        self._outcomes: dict[int, Reason | None] = {}
        self._of_file: dict[int, Findings] = {}  # By batch, where each has its own artifact.

    @property
    def backend(self) -> Backend:
        return disclose.describe_backend(
            self._request.backend, self._prepared, self._findings, self._self_timed
        )

    @property
    def disclosure(self) -> Disclosure:
        return disclose.disclosure(self._request.backend, self._prepared, self._findings)

    @property
    def findings(self) -> Findings:
        return self._findings or Findings()

    @property
    def unknown(self) -> dict[str, str]:
        return self.findings.unknown

    @property
    def comes_first(self) -> bool:
        """ONNX Runtime's CPU provider has nowhere to fall back to, so its profile can wait."""
        choice = self._request.backend
        return choice.strict or choice.label != "onnxruntime:cpu"

    @property
    def was_made(self) -> bool:
        return bool(self._outcomes)

    async def clear(self, batch: int) -> Reason | None:
        """Why the batch must not be measured, if it must not. One trial serves where it can."""
        assert self._prepared is not None
        if batch in self._outcomes:
            self._findings = self._of_file.get(batch, self._findings)
            return self._outcomes[batch]
        if len(self._prepared.given) > 1:  # Each is another file.
            return await self._make(batch)
        earlier = list(self._outcomes.values())
        if None in earlier:
            return await self._make(batch) if self._prepared.runtime.compiles else None
        lacking = (one for one in earlier if one and one.kind == "unsupported")
        return next(lacking, None) or await self._make(batch)

    async def profile(self, batch: int) -> None:
        """After a measurement, which stands whatever becomes of this."""
        if failure := await self._make(batch):
            unknown = dict.fromkeys(("operators", "fusions", "placement"), failure.detail)
            self._findings = disclose.merged(self._findings, Findings(unknown=unknown))

    def learn(self, measured: m.Measured) -> None:
        """Raises if this process did not run the model as the others did."""
        assert self._prepared is not None
        before, found = self.backend, measured.findings
        if found.computed_in and not precision.is_known(found.computed_in):
            raise ChildFailedError("unsupported", f"it computed in {found.computed_in}")
        after = disclose.merged(self._findings, found)
        now = disclose.describe_backend(self._request.backend, self._prepared, after, False)
        if self.was_made and (before.chip, before.precision) != (now.chip, now.precision):
            raise ChildFailedError(
                "unsupported",
                f"this process ran in {now.precision} on the {now.chip}, and the trial in "
                f"{before.precision} on the {before.chip}",
            )
        # Against the first that measured, since a browser's trial never has a worker.
        manner = _manner(now, found)
        if self._manner not in (None, manner):
            raise ChildFailedError(
                "unsupported", f"this process ran with {manner}, and the first with {self._manner}"
            )
        if self.comes_first and (reason := disclose.objection(self._prepared, after)):
            raise ChildFailedError(reason.kind, reason.detail)
        self._findings, self._self_timed, self._manner = after, measured.self_timed, manner

    async def _make(self, batch: int) -> Reason | None:
        assert self._prepared is not None
        try:
            found = await workers.examine(
                self._work, self._request, self._prepared, batch, is_first=self.comes_first
            )
        except ChildFailedError as error:
            if error.from_outside and self._work.job.soak:
                raise
            self._outcomes[batch] = error.reason
        else:
            # A measurement's settings are those of the timed call, and so outrank a profile's.
            known = None if self.comes_first else self._findings
            self._findings = disclose.merged(found, known) if known else found
            self._outcomes[batch] = disclose.objection(self._prepared, found)
            if len(self._prepared.given) > 1:
                self._of_file[batch] = found
        return self._outcomes[batch]


def _manner(backend: Backend, found: Findings) -> str:
    proxy = f" and proxy={found.browser.proxy:d}" if found.browser else ""
    return f"threads={backend.threads}{proxy}"
