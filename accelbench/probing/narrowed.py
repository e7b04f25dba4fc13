"""A small model in a lower precision, by a run's recipes, but here and without the cache."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Sequence
from pathlib import Path

from accelbench.backends import ort
from accelbench.backends.base import CannotRunError
from accelbench.errors import one_line
from accelbench.graph import census, external, file
from accelbench.job import BackendChoice
from accelbench.measure.feeds import Tensors
from accelbench.narrowing import recipes
from accelbench.narrowing.task import Task


class NotNarrowedError(Exception):
    """The message says why."""


def narrowed(
    files: Sequence[Path], items: Sequence[Tensors], precision: str, choice: BackendChoice
) -> Sequence[Path]:
    """`files` have a folder to themselves, and may change. With nothing to narrow, they serve."""
    source, folder = files[0], files[0].parent
    if census.precision(file.read_model(source)) != "fp32":
        return files
    if precision == "int8":
        from accelbench.narrowing.int8 import write
    else:
        from accelbench.narrowing.fp16 import write
    (target := folder / precision / "model.onnx").parent.mkdir()
    task = Task(
        precision=precision,
        options=recipes.choose(precision, choice).options,
        source=str(source),
        target=str(target),
        folder=str(folder),
        item_count=len(items),
    )
    task.put_items(items)
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            write(task, fed=set(items[0]))
        ort.load_reference(target, threads=1)(items[0])  # Or the device would be blamed for it.
    except CannotRunError:
        return files
    except Exception as error:
        said = one_line(ort.message(error).replace(str(target), "it"), 300)
        raise NotNarrowedError(f"it cannot be converted to {precision}: {said}") from None
    finally:
        logging.disable(logging.NOTSET)
    return [target, *external.weight_files(target, file.read_model(target))]
