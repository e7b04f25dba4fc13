"""From a plan's work to its jobs. Whatever a daemon would refuse anywhere is refused here."""

from __future__ import annotations

import itertools
import math
import os
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from msgspec import UNSET, Meta
from msgspec.structs import replace

from accelbench import artifacts, config, request, resolve
from accelbench import protocol as p
from accelbench.backends import registry
from accelbench.client import upload
from accelbench.config import ModelSection
from accelbench.errors import InputError, one_line, suggest
from accelbench.fleet import estimate
from accelbench.fleet.job import FleetJob, Work
from accelbench.fleet.plan import Plan
from accelbench.fleet.plan_file import Value
from accelbench.fleet.titles import shape_words, told_apart
from accelbench.job import ModelRequest, PowerSettings, Site
from accelbench.ranking.words import digest
from accelbench.zoo import catalogue

MOST_JOBS = 20_000

_SETTINGS = ModelSection.__struct_fields__
_SHARED = (*_SETTINGS, "no_power", "meter", "runs")
_OWN = ("models", "boards", "pool", "inputs_file", "artifacts")


class _Extras(config.Section, frozen=True):
    no_power: bool = False
    meter: p.Name | None = None
    runs: Annotated[int, Meta(ge=1, le=MOST_JOBS)] = 1


def jobs_of(plan: Plan) -> list[FleetJob]:
    """Each once, however often the plan names it."""
    if not plan.work:
        raise InputError(f"{plan.path} has no work. Add a [[work]] table with models and boards.")
    matrix = _Matrix(plan)
    jobs = {job.name: job for table in plan.work for job in matrix.expand(table)}.values()
    titles = told_apart(matrix.described)
    uses = Counter(titles.values())
    # What is left differs in its files, or in its inputs' values.
    titles |= {work: f"{title} ({work})" for work, title in titles.items() if uses[title] > 1}
    return [replace(job, work=replace(job.work, title=titles[job.work.id])) for job in jobs]


class _Matrix:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._count = plan, 0
        self._defaults = plan.defaults.keys(_SHARED) if plan.defaults else {}
        self._default_axes = self._axes(self._defaults)
        self.described: dict[str, tuple[str, list[str]]] = {}  # Each work's title and settings.
        self._hashed: dict[str, tuple[p.ModelSpec, dict[str, str]]] = {}

    def expand(self, table: Value) -> Iterator[FleetJob]:
        own = table.keys((*_OWN, *_SHARED))
        if "models" not in own:
            table.refuse('this work has no models. Add: models = ["resnet50"]')
        targets, extras = self._targets(table, own), _extras(self._defaults | own)
        own_axes = self._axes(own)
        axes = self._default_axes | own_axes
        # Tables merge entry by entry, as a config's do.
        under = {key: one[0] for key, one in self._default_axes.items() if len(one) == 1}
        published = axes.get("weights") == ["published"]
        models = [one for name in _listed(own["models"]) for one in self._models(name, published)]
        self._count += len(targets) * len(models) * math.prod(map(len, axes.values())) * extras.runs
        if self._count > MOST_JOBS:
            table.refuse(
                f"this work brings the plan to {self._count:,} jobs, and the limit is "
                f"{MOST_JOBS:,}. Split it into several plans."
            )
        for (line, found), *values in itertools.product(models, *axes.values()):
            cell = dict(zip(axes, values, strict=True))
            settings = config.overlay(ModelSection(**under), ModelSection(**cell))
            model, files = self._with_files(line, found, own)
            spec = p.JobSpec(
                models=[replace(model, settings=ModelSection(**settings))],
                power=not extras.no_power,
                meter=extras.meter,
            )
            resolved = self._checked(spec, self._defaults | own, table)
            work = Work(
                id=digest(spec)[:12],
                model=model.name,
                backend=resolved.backend.label,
                title=f"{resolved.name} {resolved.backend.label}",
                spec=spec,
                files=files,
                seconds=estimate.job_seconds(resolved),
            )
            self.described[work.id] = work.title, _setting_words(spec, resolved)
            for target, run in itertools.product(targets, range(1, extras.runs + 1)):
                yield FleetJob(work=work, target=target, run=run)

    def _targets(self, table: Value, own: dict[str, Value]) -> list[str]:
        plan, targets = self._plan, []
        for name in own["boards"].names() if "boards" in own else ():
            targets += plan.members(plan.find(name))
        for name in own["pool"].names() if "pool" in own else ():
            if (pool := plan.find(name)) not in plan.pools:
                name.refuse(f"{pool} is a board, not a pool. Name it under boards.")
            targets.append(pool)
        if not targets:
            table.refuse(
                "this work goes nowhere. Add boards = [...] for each of those boards, "
                'or pool = "NAME" for any one board of a pool.'
            )
        return list(dict.fromkeys(targets))

    def _axes(self, keys: dict[str, Value]) -> dict[str, list[Any]]:
        """Each setting's values. A list means a job for each, but a job sweeps its batches."""
        axes = {}
        for key, given in keys.items():
            if key == "backend":
                axes[key] = [self._backend(one) for one in given.names()]
            elif key in _SETTINGS:
                each = [given] if key == "batches" else given.items()
                axes[key] = [_setting(key, one) for one in each]
        return axes

    def _backend(self, given: Value) -> str:
        name, known = (
            given.text().lower().partition(":")[0].strip(),
            [*registry.KINDS, *self._plan.plugins],
        )
        if name not in known:
            given.refuse(
                f"unknown backend {one_line(name, 60)!r}. {suggest(name, known)} "
                "A plug-in must be listed at the top of the plan, under plugins."
            )
        return given.text().lower()

    def _models(self, name: Value, published: bool) -> list[tuple[Value, catalogue.Entry | Path]]:
        text = name.text()
        is_file = "/" in text or text.lower().endswith(".onnx")
        with name.blamed():
            found = request.find_models(
                [str(self._path(name)) if is_file else text], "published" if published else "seeded"
            )
        return [(name, one) for one in found]

    def _with_files(
        self, line: Value, model: catalogue.Entry | Path, own: dict[str, Value]
    ) -> tuple[p.ModelSpec, dict[str, str]]:
        """Each file is read once, however many jobs it has."""
        is_own = isinstance(model, Path)
        spec = p.ModelSpec(
            name=model.stem[-200:] if isinstance(model, Path) else model.name,
            local_path=str(model) if is_own else None,
        )
        if given := own.get("inputs_file"):
            if not os.path.isfile(inputs := self._path(given)):  # noqa: PTH113
                given.refuse(f"there is no file of inputs {inputs}. Check the path.")
            spec = replace(spec, local_inputs=str(inputs.absolute()))
        if given := own.get("artifacts"):
            if len(_listed(own["models"])) > 1:
                given.refuse("an artifact is checked against one model. Give this work only it.")
            with given.blamed():
                (spec,) = artifacts.attached([spec], [self._path(one) for one in given.items()])
        if (key := repr(spec)) not in self._hashed:
            with line.blamed():
                sent, files = upload.by_hash(p.JobSpec(models=[spec]))
            self._hashed[key] = sent.models[0], {sha: str(path) for sha, path in files.items()}
        return self._hashed[key]

    def _path(self, given: Value) -> Path:
        return self._plan.path.parent / os.path.expanduser(given.text())  # noqa: PTH111

    def _checked(self, spec: p.JobSpec, keys: dict[str, Value], table: Value) -> ModelRequest:
        """The line at fault is that of a setting without which the job would pass."""
        try:
            return _resolved(spec, self._plan.plugins)
        except InputError as error:
            problem = str(error)
        (model,), blamed = spec.models, keys.get("artifacts", table)
        for key in sorted(set(keys) & set(_SETTINGS), key=lambda one: (one == "backend", one)):
            without = replace(model, settings=replace(model.settings, **{key: UNSET}))
            try:
                _resolved(replace(spec, models=[without]), self._plan.plugins)
            except InputError:
                continue
            blamed = keys[key]
            break
        raise blamed.refusal(problem)


def _listed(models: Value) -> list[Value]:
    """In a list, a comma may be part of a file's name."""
    return models.items() if isinstance(models.value, list) else models.names()


def _setting(key: str, given: Value) -> Any:
    with given.blamed():
        value = getattr(config.validate({key: given.value}, ModelSection), key)
    return sorted(set(value)) if key == "batches" else value


def _extras(keys: dict[str, Value]) -> _Extras:
    found = {}
    for key in (one for one in _Extras.__struct_fields__ if one in keys):
        with keys[key].blamed():
            checked = config.validate({key: keys[key].value}, _Extras)
        found[key] = getattr(checked, key)
    return _Extras(**found)


def _resolved(spec: p.JobSpec, plugins: list[str]) -> ModelRequest:
    """As on a board that has every meter, interpreter and runner that the job names."""
    asked = config.overlay(spec.models[0].settings)
    options = registry.as_text(asked.get("options", {}))
    site = Site(
        device_name=None,
        power=PowerSettings(),
        meters={spec.meter or "": PowerSettings()},
        chamber_command=None,
        interpreters={asked.get("python") or "": sys.executable},
        runners={name: name for name in options.values()},
    )
    board = config.Config(daemon=config.DaemonSection(plugins=plugins, artifacts=True))
    if asked.get("backend", "").partition(":")[0].strip() in plugins:
        # With an interpreter of its own, a plug-in need not be installed here.
        site = replace(site, interpreters=site.interpreters | {asked["backend"]: sys.executable})
    return resolve.resolve(spec, board, site, for_owner=False).models[0]


def _setting_words(spec: p.JobSpec, resolved: ModelRequest) -> list[str]:
    given = config.overlay(spec.models[0].settings)
    pairs = {key: one for key, one in given.items() if key not in ("backend", "options", "inputs")}
    pairs |= given.get("options", {}) | {"meter": spec.meter, "no_power": not spec.power or None}
    words = [f"{name}={_written(one)}" for name, one in pairs.items() if one is not None]
    return words + shape_words(resolved.shapes.items())


def _written(value: object) -> str:
    if isinstance(value, list):
        return ",".join(map(_written, value))
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:g}" if isinstance(value, float) else str(value)
