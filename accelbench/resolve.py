"""From what a client asks for to a job with every default filled in, or to a refusal."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from accelbench import artifacts, config, power_settings
from accelbench.backends import interpreters, registry
from accelbench.comparison import ComparePlan
from accelbench.config import Config, PowerSection, SoakSection
from accelbench.diagnosis_evidence import DiagnosePlan
from accelbench.errors import InputError, one_line, suggest
from accelbench.job import BackendChoice, GivenFile, Job, Limits, ModelRequest, PowerSettings, Site
from accelbench.protocol import JobSpec, ModelSpec
from accelbench.soak_evidence import SoakLimits, SoakPlan
from accelbench.zoo import catalogue

_MOST_STRANDS = 32
_DIAGNOSIS_S = 6.0  # A dozen readings of each sensor.
_TURNS_EACH, _SHORTEST_TURN_S, _LONGEST_TURN_S = 3, 60.0, 3600.0
# `*` is how ONNX Runtime marks weights at an address in memory.
_FORBIDDEN_IN_NAME = re.compile(r"[\x00-\x1f\\*]")


def resolve(spec: JobSpec, own: Config, site: Site, *, for_owner: bool = True) -> Job:
    """`own` is the supervisor's config, which lies under whatever the client set.

    An uploaded file's path is relative, to the folder in which `Job.uploads` will be laid out.
    Only the owner may name an interpreter by its path, any plug-in, or an option of free text.
    """
    power_for(site, spec.meter)
    uploads: dict[str, str] = {}
    models: list[ModelRequest] = []
    for index, model in enumerate(spec.models):
        request, layers = _model(model, own, f"model-{index}", uploads)
        chosen = backends(layers, model.settings, own, site, for_owner=for_owner)
        if model.artifacts and not (for_owner or own.daemon.artifacts):
            raise InputError(
                "The daemon takes no --artifact, since a vendor's file can hold native code. "
                "To allow them, set daemon.artifacts = true in its config."
            )
        shares = artifacts.dealt(_artifacts(model, f"model-{index}-artifacts", uploads), chosen)
        models += [
            replace(request, backend=choice, artifacts=share)
            for choice, share in zip(chosen, shares, strict=True)
        ]
    if spec.baselines and (spec.soak or any(model.rate_hz for model in models)):
        raise InputError("A paced run or a soak has no score, and so no --reference. Drop it.")
    return Job(
        models=models,
        baselines=spec.baselines,
        command=spec.command,
        soak=None if spec.soak is None else _soak_plan(own.soak, spec.soak, models),
        power=spec.power,
        meter=spec.meter,
        device_name=spec.device_name,
        uploads=uploads,
        compare=_compare_plan(spec, models),
        diagnose=_diagnose_plan(spec, models, for_owner=for_owner),
    )


def site(own: Config, flags: PowerSection, device_name: str | None, working_dir: Path) -> Site:
    return Site(
        device_name=device_name or own.device_name,
        power=power_settings.own(own.power, flags, working_dir),
        meters={
            name: power_settings.named(name, meter, own.power, working_dir)
            for name, meter in own.meters.items()
        },
        chamber_command=own.chamber.command or None,
        interpreters={
            name: str(working_dir / os.path.expanduser(path))  # noqa: PTH111
            for name, path in own.interpreters.items()
        },
        runners=own.runners,
    )


def backends(
    layers: Sequence[config.Section],
    asked: config.Section,
    own: Config,
    site: Site,
    *,
    for_owner: bool,
) -> list[BackendChoice]:
    """`layers` are the machine's own settings, and `asked` the client's."""
    values, given = config.overlay(*layers, asked), config.overlay(asked)
    if values["streams"] > 1 and values["rate_hz"]:
        raise InputError("--rate paces one call at a time, and --streams does not. Drop one.")
    options, python = registry.as_text(given.get("options", {})), values["python"]
    if python and (python in site.interpreters or ("python" in given and not for_owner)):
        python = interpreters.named(python, site.interpreters)
    wanted = BackendChoice(
        name="",
        device="",
        options=options,
        threads=values["threads"],
        threads_given=values["threads"] is not None,
        precision=values["precision"],
        streams=values["streams"],
        strict=values["strict"],
        python=python and interpreters.locate(python, Path(site.power.working_dir)),
        working_dir=site.power.working_dir,
        from_client=[] if for_owner else list(options),
    )
    wanted, fallbacks = _with_named_runner(wanted, registry.as_text(values["options"]), site)
    chosen = registry.choose_all(values["backend"], wanted, fallbacks)
    for choice in (one for one in chosen if one.name not in registry.KINDS):
        if "backend" in given and not for_owner:
            _require_allowed(choice.name, own.daemon.plugins)
        elif not (choice.python or interpreters.configured(choice, site.interpreters)):
            registry.require_known(choice.name)
    return chosen


def _with_named_runner(
    wanted: BackendChoice, fallbacks: dict[str, str], site: Site
) -> tuple[BackendChoice, dict[str, str]]:
    """The option `command` may be a name under `runners`. From a client it can be nothing else."""

    def commands(options: dict[str, str]) -> dict[str, str]:
        return {key: value for key, value in options.items() if key.lower() == "command"}

    def named(options: dict[str, str]) -> dict[str, str]:
        return options | {key: site.runners.get(one, one) for key, one in commands(options).items()}

    asked = commands(wanted.options)
    for key, name in asked.items():
        if key in wanted.from_client and name not in site.runners:
            hint = suggest(name, site.runners) if site.runners else "Add it there, under runners."
            raise InputError(
                "A client picks a runner by name, and the daemon's config has none called "
                f"{one_line(name, 60)!r}. {hint}"
            )
    from_client = [key for key in wanted.from_client if key not in asked]
    return replace(wanted, options=named(wanted.options), from_client=from_client), named(fallbacks)


def _require_allowed(plugin: str, allowed: Sequence[str]) -> None:
    if plugin not in map(str.lower, allowed):
        raise InputError(
            f"The daemon offers no backend {one_line(plugin, 60)!r}. "
            f"{suggest(plugin, [*registry.KINDS, *allowed])} "
            "A plug-in must be listed in its config, under daemon.plugins."
        )


def power_for(site: Site, meter: str | None) -> PowerSettings:
    if meter is None:
        return site.power
    if meter not in site.meters:
        hint = suggest(meter, site.meters) if site.meters else "Add it there, under meters."
        raise InputError(f"The config of the machine that measures has no meter {meter!r}. {hint}")
    return site.meters[meter]


def _model(
    spec: ModelSpec, own: Config, folder: str, uploads: dict[str, str]
) -> tuple[ModelRequest, list[config.Section]]:
    """All but its backend, and the machine's own layers of settings for it."""
    name, path, inputs = spec.name, spec.local_path, spec.local_inputs
    layers: list[config.Section] = [config.shipped().defaults, own.defaults]
    if spec.files:
        names = _safe_names([file.name for file in spec.files])
        uploads |= {f"{folder}/{n}": file.sha256 for n, file in zip(names, spec.files, strict=True)}
        path = f"{folder}/{names[0]}"
    if spec.inputs:
        inputs = f"{folder}-inputs/inputs.npz"
        uploads[inputs] = spec.inputs
    if path is None:
        if (entry := catalogue.find(name)) is None:
            known = [entry.name for entry in catalogue.entries()]
            raise InputError(f"Unknown model {one_line(name, 60)!r}. {suggest(name, known)}")
        name = entry.name
        layers += [one for key, one in own.models.items() if catalogue.find(key) == entry]
    request = _request(name, path, inputs, config.overlay(*layers, spec.settings))
    catalogue.requested(request)  # Refuses weights that the model lacks before any is built.
    _refuse_unused_settings(request)
    return request, layers


def _artifacts(spec: ModelSpec, folder: str, uploads: dict[str, str]) -> list[GivenFile]:
    files = []
    for index, one in enumerate(spec.artifacts):
        if one.sha256:
            path = f"{folder}-{index}/{_safe_names([one.name])[0]}"
            uploads[path] = one.sha256
        elif not (path := one.local_path or ""):
            raise InputError(f"The artifact {one_line(one.name, 60)!r} has no hash. Upload it.")
        files.append(GivenFile(path=path, notes=one.notes))
    return files


def _refuse_unused_settings(request: ModelRequest) -> None:
    """An official model is checked against shipped outputs, which hold for its own inputs alone."""
    settings = {
        "values": list(request.values),
        "range": list(request.ranges),
        "batch_axis": list(request.batch_axes),
    }
    used = [(key, name) for key, names in settings.items() for name in names]
    if used and not (request.path or request.inputs_path):
        key, name = used[0]
        raise InputError(
            f"The config sets the {key} of {one_line(name, 60)}, but {request.name} is an official "
            "model, whose inputs are fixed. Remove the key, or give your own data with --inputs."
        )


def _request(
    name: str, path: str | None, inputs: str | None, values: dict[str, Any]
) -> ModelRequest:
    def of_inputs(key: str) -> dict[str, Any]:
        each = {one: getattr(entry, key) for one, entry in values.get("inputs", {}).items()}
        return {one: value for one, value in each.items() if value is not UNSET}

    return ModelRequest(
        name=name,
        path=path,
        inputs_path=inputs,
        shapes=of_inputs("shape"),
        values=of_inputs("values"),
        ranges=of_inputs("range"),
        batch_axes=of_inputs("batch_axis"),
        backend=BackendChoice(name="", device="", options={}, threads=None),
        batches=values["batches"] and sorted(set(values["batches"])),
        warmup=values["warmup"],
        min_seconds=values["min_seconds"],
        min_calls=values["min_calls"],
        repeats=values["repeats"],
        rate_hz=values["rate_hz"],
        cool_down_seconds=values["cool_down_seconds"],
        weights=values["weights"],
        limits=Limits(**{key: values[key] for key in Limits.__struct_fields__}),
    )


def _safe_names(names: Sequence[str]) -> Sequence[str]:
    """Distinct relative paths that stay inside their folder, the first directly in it."""
    taken = set(names)
    for name in names:
        parts = name.split("/")
        folders = {"/".join(parts[:depth]) for depth in range(1, len(parts))}
        if (
            _FORBIDDEN_IN_NAME.search(name)
            or {"", ".", ".."}.intersection(parts)
            or folders & taken
            or len(taken) < len(names)
            or (name == names[0] and folders)
            or max(len(part.encode()) for part in parts) > 255
        ):
            raise InputError(
                f"A model's file cannot be called {one_line(name, 60)!r}. "
                "Give each a plain name of its own, in or below the model's folder."
            )
    return names


def _compare_plan(spec: JobSpec, models: Sequence[ModelRequest]) -> ComparePlan | None:
    if (asked := spec.compare) is None:
        return None
    if spec.soak or spec.baselines:
        raise InputError("A comparison is no soak, and has no score. Ask for it alone.")
    if not len(spec.models) == len(models) == 2:
        raise InputError("A comparison has two sides, each one model on one backend. Name those.")
    if any(model.rate_hz for model in models):
        raise InputError("A comparison is not paced. Remove rate_hz from the config.")
    return ComparePlan(
        threshold_percent=asked.threshold_percent, budget_s=asked.budget_seconds, batch=asked.batch
    )


def _diagnose_plan(
    spec: JobSpec, models: Sequence[ModelRequest], *, for_owner: bool
) -> DiagnosePlan | None:
    if (asked := spec.diagnose) is None:
        return None
    if spec.soak or spec.baselines or spec.compare:
        raise InputError(
            "A diagnosis is no soak or comparison, and has no score. Ask for it alone."
        )
    if len(models) != 1:
        raise InputError("A diagnosis is of one model on one backend. Name only those.")
    if models[0].rate_hz or models[0].backend.streams > 1:
        raise InputError(
            "A diagnosis follows one call at a time, unpaced. "
            "Remove rate_hz and streams from the config."
        )
    if asked.functions and not for_owner:
        raise InputError(
            "A daemon runs no client's pre- or post-processing function. "
            "Diagnose on the board itself, with --private."
        )
    is_given = spec.models[0].settings.min_seconds is not UNSET
    return DiagnosePlan(
        seconds=max(models[0].min_seconds, 0 if is_given else _DIAGNOSIS_S),
        batch=asked.batch,
        preprocess=asked.preprocess,
        postprocess=asked.postprocess,
        vendor=asked.vendor,
        name_processes=for_owner,
    )


def _soak_plan(own: SoakSection, asked: SoakSection, models: Sequence[ModelRequest]) -> SoakPlan:
    values = config.overlay(config.shipped().soak, own, asked)
    duration_s, turn_s = values.pop("duration_seconds"), values.pop("turn_seconds")
    if duration_s is None:
        raise InputError("A soak needs a length. Give one, such as --duration 72h.")
    strands = sum(len(model.batches or [1]) for model in models)
    if strands > _MOST_STRANDS:
        raise InputError(
            f"A soak takes {_MOST_STRANDS} combinations of model, backend and batch, "
            f"not {strands}. Name fewer."
        )
    if own.ceiling_c:  # The board's owner set it to protect the board, so it can only be lowered.
        values["ceiling_c"] = min(own.ceiling_c, values["ceiling_c"] or own.ceiling_c)
    share_s = duration_s / strands
    if turn_s is None:
        turn_s = min(max(share_s / _TURNS_EACH, _SHORTEST_TURN_S), _LONGEST_TURN_S)
    return SoakPlan(
        duration_s=duration_s,
        turn_s=share_s if strands == 1 else min(turn_s, share_s),
        limits=SoakLimits(**values),
    )
