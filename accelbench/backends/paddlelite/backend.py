"""The Paddle Lite backend (docs/runtimes.md)."""

from __future__ import annotations

from pathlib import Path

from msgspec.structs import replace
from paddlelite import lite

from accelbench.backend_findings import Artifact, Findings, Identity
from accelbench.backends.base import Backend, CannotRunError, Work, size_on_disk
from accelbench.backends.paddlelite import KIND, LARGEST_BYTES, opencl
from accelbench.backends.paddlelite.session import LiteSession


class PaddleLite(Backend):
    """What only converts or examines is imported late, to keep it out of the measured process."""

    kind = KIND

    def identify(self) -> Identity:
        from accelbench.backends.paddlelite import steps

        if self.choice.device == "opencl":
            opencl.require_build(Path(lite.__file__))
            opencl.gpu_name()
        steps.converter_versions()
        return Identity(version=_version(), size_bytes=size_on_disk(Path(lite.__file__).parent))

    def convert(self, work: Work) -> Artifact:
        from accelbench.backends.paddlelite import steps

        if work.model.size_bytes >= LARGEST_BYTES:
            raise CannotRunError("it is over 2 GB, which x2paddle cannot convert")
        paddle_model = steps.to_paddle(work.model)
        return steps.to_nb(paddle_model, _version(), self.choice.device, self._precision)

    def load(self, work: Work) -> LiteSession:
        choice = self.choice
        gpu = opencl.gpu_name() if choice.device == "opencl" else None
        return LiteSession(
            Path(work.model.path), choice.device, self._precision, choice.threads or 1, gpu
        )

    def examine(self, work: Work) -> Findings:
        from accelbench.backends.paddlelite import kernel_facts, nb_file

        try:
            kernels = nb_file.kernels(Path(work.model.path))
        except ValueError as error:
            raise CannotRunError(f"what the .nb file would run cannot be read: {error}") from None
        planned = kernel_facts.findings(kernels, self.choice.device, self._precision)
        ran = super().examine(work)
        return replace(planned, settings=ran.settings, threads=ran.threads, fallbacks=ran.fallbacks)

    @property
    def _precision(self) -> str:
        return self.choice.precision or "fp32"


def _version() -> str:
    return str(lite.Opt().version()).removeprefix("v")
