"""A `.nb` loaded in Paddle Lite's light predictor, the one that applications ship."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from paddlelite import lite

from accelbench.backend_findings import Findings
from accelbench.backends.base import CannotRunError, Session, require_inputs
from accelbench.backends.paddlelite import NATIVE, ends
from accelbench.measure.feeds import Tensors

# It aborts the process on any other.
_FEEDABLE = ("float32", "float64", "int8", "int16", "int32", "int64", "uint8", "bool")


class LiteSession(Session):
    def __init__(
        self, model: Path, device: str, precision: str, threads: int, gpu: str | None
    ) -> None:
        self._device, self._ends = device, ends.beside(model)
        self._settings = {"predictor": "light", "built_for": NATIVE} | ({"gpu": gpu} if gpu else {})
        config = lite.MobileConfig()
        config.set_model_from_file(str(model))
        if device == "opencl":  # Left alone, it takes fp16 wherever the GPU has it.
            config.set_opencl_precision(
                getattr(lite.CLPrecisionType, f"CL_PRECISION_{precision.upper()}")
            )
        if is_arm_build := hasattr(config, "set_threads"):
            config.set_threads(threads)
            self._settings["power_mode"] = config.power_mode().name
        self._predictor = lite.create_paddle_predictor(config)
        self._threads = config.threads() if is_arm_build else self._set_x86_threads(threads)

    def bind(self, feed: Tensors) -> Callable[[], object]:
        """Inputs are copied in once: an application writes straight into these host tensors.

        For a GPU, the upload and the download are operators of the model, and so are timed.
        """
        require_inputs(feed, self._ends.inputs.values())
        for index, converted in enumerate(self._predictor.get_input_names()):
            name = self._ends.inputs[converted]
            if feed[name].dtype.name not in _FEEDABLE:
                raise CannotRunError(f"Paddle Lite takes no {feed[name].dtype} input, as {name} is")
            self._predictor.get_input(index).from_numpy(feed[name])
        run: Callable[[], object] = self._predictor.run
        return run

    def outputs(self) -> Tensors:
        names = enumerate(self._ends.outputs)
        return {name: np.array(self._predictor.get_output(index).numpy()) for index, name in names}

    def findings(self) -> Findings:
        foreign = f"this build is for {NATIVE}, and its {self._device} kernels are empty stand-ins"
        return Findings(
            settings=self._settings,
            threads=self._threads,
            fallbacks=[foreign] * (self._device not in (NATIVE, "opencl")),
        )

    def _set_x86_threads(self, threads: int) -> int:
        """As the C++ API does. The predictor has just set MKL to one, and Python has no setter."""
        loaded: Any = ctypes.CDLL(lite.__file__)
        mkl_file = Path(lite.__file__).with_name("libs") / "libmklml_intel.so"
        if not mkl_file.exists() or not hasattr(loaded, "omp_set_num_threads"):
            return 1
        mkl = ctypes.CDLL(str(mkl_file))
        mkl.MKL_Set_Num_Threads(threads)
        loaded.omp_set_num_threads(threads)
        self._settings["mkl_threads"] = str(mkl.MKL_Get_Max_Threads())
        return int(loaded.omp_get_max_threads())
