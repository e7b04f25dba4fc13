"""Files that were converted elsewhere: from `--artifact` to the backend that takes each."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from accelbench.backends.kind import Device
from accelbench.backends.registry import KINDS
from accelbench.errors import InputError, one_line, suggest
from accelbench.job import BackendChoice, GivenFile
from accelbench.protocol import LONGEST_NOTES, MOST_ARTIFACTS, ArtifactSpec, ModelSpec
from accelbench.redact import without_secrets
from accelbench.terminal_codes import without_controls
from accelbench.textfile import read_text

NOTES_SUFFIX = ".notes.txt"
_NOTES_LIMIT_MB = 64
_CUT = "\n[... the middle is left out ...]\n"


def attached(
    models: list[ModelSpec], files: Sequence[Path], notes: Sequence[Path] = ()
) -> list[ModelSpec]:
    if not (given := specs(files, notes)):
        return models
    if len(models) != 1:
        raise InputError("An artifact is checked against one model. Give --models only it.")
    return [replace(models[0], artifacts=given)]


def specs(files: Sequence[Path], notes: Sequence[Path]) -> list[ArtifactSpec]:
    """`notes` has one file for all, one for each, or none: then those that lie beside them."""
    if notes and len(notes) not in ((1, len(files)) if files else ()):
        raise InputError(
            f"--artifact-notes was given {len(notes)} for {len(files)} of --artifact. "
            "Give one for all the artifacts, or one for each in the same order."
        )
    if len(files) > MOST_ARTIFACTS:
        raise InputError(f"A run takes {MOST_ARTIFACTS} artifacts, not {len(files)}. Give fewer.")
    found: dict[Path, ArtifactSpec] = {}
    for index, file in enumerate(files):
        _require_file(file)
        beside = file.with_name(file.name + NOTES_SUFFIX)
        own = notes[index % len(notes)] if notes else beside if os.path.isfile(beside) else None  # noqa: PTH113
        found[file.resolve()] = ArtifactSpec(
            name=file.name[-200:],
            local_path=str(file.absolute()),
            notes=_read_notes(own) if own else None,
        )
    return list(found.values())


def dealt(files: Sequence[GivenFile], choices: Sequence[BackendChoice]) -> list[list[GivenFile]]:
    """For each backend, its files. One that takes any file gets those that no other knows."""
    devices = list(map(_device, choices))
    shares: list[list[GivenFile]] = [[] for _ in choices]
    for file in files:
        suffix = Path(file.path).suffix.lower()
        takers = [at for at, one in enumerate(devices) if suffix in one.artifacts]
        takers = takers or [at for at, one in enumerate(devices) if "*" in one.artifacts]
        if not takers:
            raise not_taken(file, " or ".join(one.label for one in choices), devices)
        for at in takers:
            shares[at].append(file)
    for choice, device, share in zip(choices, devices, shares, strict=True):
        require_suited(share, choice, device)
    return shares


def require_suited(files: Sequence[GivenFile], choice: BackendChoice, device: Device) -> None:
    for file in files:
        if not {"*", Path(file.path).suffix.lower()}.intersection(device.artifacts):
            raise not_taken(file, choice.label, [device])
    if device.needs_artifact and not files:
        kind = next((f"{one} " for one in device.artifacts if one != "*"), "")
        how = f", which `bench convert MODEL --to {choice.name}` makes" * (choice.name in KINDS)
        raise InputError(
            f"{choice.label} cannot load ONNX. Give --artifact the model's {kind}file{how}."
        )


def not_taken(file: GivenFile, label: str, devices: Sequence[Device]) -> InputError:
    path = Path(file.path)
    suffix, own = path.suffix.lower(), [one for device in devices for one in device.artifacts]
    takers = (
        name
        for name, kind in KINDS.items()
        if any(suffix in device.artifacts for device in kind.devices.values())
    )
    if taker := next(takers, None):
        remedy = f"Give --backend {taker}."
    elif suffix == ".onnx":
        remedy = "Give an ONNX file to --models."
    elif own:
        remedy = f"Its files end in {' or '.join(dict.fromkeys(own))}."
    else:
        remedy = "Choose the vendor's backend, or --backend runner."
    return InputError(f"{label} does not load {one_line(path.name, 100)}. {remedy}")


def _device(choice: BackendChoice) -> Device:
    """What a plug-in takes is known only in its own process, which looks again."""
    return KINDS[choice.name].device(choice) if choice.name in KINDS else Device(artifacts=("*",))


def _require_file(file: Path) -> None:
    try:
        if file.is_dir():
            raise InputError(f"{file} is a folder. Give --artifact the converted file in it.")
        if not file.is_file():
            near = [one.name for one in file.parent.glob(f"*{file.suffix}") if file.suffix][:20]
            hint = suggest(file.name, near) if near else "Check the path."
            raise InputError(f"There is no artifact {file}. {hint}")
        if not file.stat().st_size:
            raise InputError(f"The artifact {file} is empty. Convert or copy it again.")
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot open {one_line(str(file), 100)}: {error}. Check it.") from None


def _read_notes(path: Path) -> str | None:
    """A log's start has the settings, and its end the outcome."""
    text = read_text(path, "notes", _NOTES_LIMIT_MB, may_be_empty=True).strip()
    half = (LONGEST_NOTES - len(_CUT)) // 2

    def clean(part: str) -> str:
        return without_secrets(without_controls(part))

    if len(text) <= LONGEST_NOTES:
        return clean(text)[:LONGEST_NOTES] or None
    return clean(text[:LONGEST_NOTES])[:half] + _CUT + clean(text[-LONGEST_NOTES:])[-half:]
