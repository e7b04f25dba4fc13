"""Files given with `--artifact`: their hashes, and what the backend says of each."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from accelbench.backend_findings import Artifact, Built
from accelbench.backends.base import Backend
from accelbench.errors import InputError, one_line
from accelbench.graph.signature import AS_RECEIVED
from accelbench.job import GivenFile
from accelbench.measure import precision, scratch
from accelbench.measure.loaded import work_for
from accelbench.messages import Failed, Given, Prepared
from accelbench.report import Reason
from accelbench.zoo.digests import files_hash


def hashed(files: Sequence[GivenFile]) -> list[Given]:
    found: dict[str, Given] = {}
    for file in files:
        path = Path(file.path)
        try:
            stat, sha256 = path.stat(), files_hash([path])
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}. Check the file.") from None
        own = Artifact(path=file.path, files=[file.path], sha256=sha256, size_bytes=stat.st_size)
        found.setdefault(sha256, Given(file=own, modified_ns=stat.st_mtime_ns, notes=file.notes))
    return list(found.values())


def read(backend: Backend, prepared: Prepared, tell: Callable[[str], None]) -> Prepared | Failed:
    """A file that does not load costs only its own batch, whichever that is."""
    loaded: list[Given] = []
    failures: list[Reason] = []
    for one in prepared.given:
        try:
            built = backend.read_artifact(work_for(_only(prepared, one), 1, tell))
        except InputError:
            raise
        except Exception as error:
            why = backend.failure(error)
            failures.append(replace(why, detail=one_line(f"{one.name} did not load: {why.detail}")))
        else:
            loaded.append(_described(one, built, backend.choice.precision))
    if not loaded:
        if all(one.kind == "unsupported" for one in failures):  # As for an ONNX file that is bad.
            raise InputError(f"{failures[0].detail.rstrip('.')}. Give --artifact another file.")
        return Failed(reason=failures[0])
    _require_one_set(loaded, prepared)
    for failure in failures:
        tell(f"{failure.detail.rstrip('.')}.")
    prepared = replace(
        prepared,
        given=sorted(loaded, key=lambda one: one.batch or 0),
        unloaded=failures,
        precision=precision.narrowest(prepared.precision, loaded[0].precision),
    )
    try:
        return _with_items_as_received(backend, prepared, tell)
    except InputError:
        raise
    except Exception as error:
        return Failed(reason=backend.failure(error))


def _only(prepared: Prepared, one: Given) -> Prepared:
    return replace(prepared, given=[replace(one, batch=None)])


def _described(one: Given, built: Built, declared: str | None) -> Given:
    """It sets the check's tolerance and the ranking, so it is never taken to be fp32."""
    if not (found := built.precision or declared):
        raise InputError(
            f"{one.name} does not tell in which precision it computes. "
            "Give the one that it was built with, such as --precision int8."
        )
    if not precision.is_known(found):
        raise InputError(
            f"{one.name} computes in {one_line(found, 30)}, for which the check has no tolerance. "
            "Convert it to fp32, fp16, bf16 or int8."
        )
    return replace(one, batch=built.batch, precision=found, is_declared=not built.precision)


def _require_one_set(files: Sequence[Given], prepared: Prepared) -> None:
    fixed = prepared.model.fixed_batch
    for index, one in enumerate(files):
        if fixed and one.batch not in (None, fixed):
            raise InputError(
                f"{one.name} is for batch {one.batch}, and the batch of {prepared.model.name} is "
                f"fixed at {fixed}. Give --models the ONNX file that it was converted from."
            )
        for other in files[:index]:
            pair = f"{other.name} and {one.name}"
            if one.precision != other.precision:
                raise InputError(
                    f"{pair} are {other.precision} and {one.precision}, which rank apart. "
                    "Measure each in a run of its own."
                )
            if None in (one.batch, other.batch) or one.batch == other.batch:
                batch = one.batch or other.batch
                raise InputError(
                    f"{pair} both serve {f'batch {batch}' if batch else 'any batch'}. "
                    "Give one artifact for each batch, or measure each in a run of its own."
                )


def _with_items_as_received(
    backend: Backend, prepared: Prepared, tell: Callable[[str], None]
) -> Prepared:
    """The shipped outputs do not hold for other items, so the model then counts as a user's."""
    folder, changed = Path(prepared.scratch), set()
    items = scratch.load_items(folder)
    for one in prepared.given:
        work = work_for(prepared, one.batch or prepared.first_batch, tell)
        for item in items:
            for name, seen in (backend.as_received(work, dict(item)) or {}).items():
                if seen.tobytes() != item[name].tobytes():
                    item[name] = seen
                    changed.add(name)
    if not changed:
        return prepared
    scratch.save_items(folder, items)
    inputs = [
        replace(one, values=f"{one.values}, {AS_RECEIVED}") if one.name in changed else one
        for one in prepared.model.inputs
    ]
    model = replace(prepared.model, weights="own", inputs=inputs, prefill_tokens=None)
    return replace(prepared, model=model)
