"""Turn flags and config files into a job, refusing whatever is wrong before anything starts."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from accelbench import backends, config, report_file
from accelbench.analysis.verify import verify
from accelbench.config import Config, ModelSection, PowerSection
from accelbench.errors import InputError, one_line, suggest
from accelbench.job import Baseline, Limits, ModelRequest, PowerSettings, Site
from accelbench.measure import score
from accelbench.report import Reference
from accelbench.zoo import catalogue


def find_model(text: str) -> catalogue.Entry | Path:
    """A catalogue entry, or the absolute path of a user's file."""
    if entry := catalogue.find(text):
        return entry
    path = Path(text).absolute()
    try:
        path = Path(text).expanduser().absolute()
        if path.is_file():
            return path
        neighbours = [file.name for file in path.parent.glob("*.onnx")]
        inside = sorted(path.glob("*.onnx")) if path.is_dir() else None
    except (OSError, RuntimeError) as error:
        raise InputError(f"Cannot open {one_line(text, 100)}: {error}. Check the path.") from None
    if inside is not None:
        example = f", such as {inside[0]}" if inside else ""
        raise InputError(f"{text} is a folder. Give the path of an .onnx file{example}.")
    if _names_a_file(text):
        hint = suggest(path.name, neighbours[:20]) if neighbours else "Check the path."
        raise InputError(f"There is no model file {text}. {hint}")
    raise InputError(
        f"Unknown model {text!r}. {suggest(text, _official_names())} "
        "Your own model is given as the path of its .onnx file."
    )


def model_requests(
    names: Sequence[str], user: Config, config_path: Path | None, flags: ModelSection
) -> list[ModelRequest]:
    models = [find_model(name) for name in names]
    folder = config_path.parent if config_path else Path()
    _refuse_unknown_sections(user, models, config_path)
    base = config.shipped()
    requests = []
    for model in models:
        own = [section for key, section in user.models.items() if _is_about(key, model, folder)]
        request = _request(model, base.defaults, user.defaults, *own, flags)
        if request not in requests:
            requests.append(request)
    return requests


def site(user: Config, flags: PowerSection, device_name: str | None) -> Site:
    power = config.overlay(config.shipped().power, user.power, flags)
    if power["command"] == "":
        raise InputError("The power command is empty. Give a line that prints watts, or omit it.")
    return Site(
        device_name=device_name or user.device_name,
        power=PowerSettings(**power, working_dir=str(Path.cwd())),
    )


def baselines(path: Path) -> list[Baseline]:
    """The results in a report that others can be scored against."""
    report = report_file.read(path)
    if problems := verify(report):
        raise InputError(
            f"The reference {path} does not verify: {problems[0].key} {problems[0].problem}. "
            "Use an unedited report."
        )
    found = [
        Baseline(
            model=result.model,
            reference=Reference(
                figures=score.measured(result.headline),
                origin="report",
                description=f"{result.model.name} on {report.device.name}, from {path.name}",
                model_sha256=result.model.sha256,
                power_scope=result.headline.power_scope,
            ),
        )
        for result in report.results
        if result.headline
    ]
    if not found:
        raise InputError(f"The reference {path} has no measured model. Use a finished report.")
    return found


def _request(model: catalogue.Entry | Path, *layers: config.Section) -> ModelRequest:
    values = config.overlay(*layers)
    return ModelRequest(
        name=model.stem if isinstance(model, Path) else model.name,
        path=str(model) if isinstance(model, Path) else None,
        shapes={name: entry.shape for name, entry in values.get("inputs", {}).items()},
        backend=backends.choose(values["backend"], values["options"], values["threads"]),
        batches=values["batches"] and sorted(set(values["batches"])),
        warmup=values["warmup"],
        min_seconds=values["min_seconds"],
        min_calls=values["min_calls"],
        repeats=values["repeats"],
        limits=Limits(**{key: values[key] for key in Limits.__struct_fields__}),
    )


def _is_about(key: str, model: catalogue.Entry | Path, config_folder: Path) -> bool:
    if not isinstance(model, Path):
        return catalogue.find(key) == model
    if "/" in key:
        return any((base / key).resolve() == model.resolve() for base in (config_folder, Path()))
    return key.lower() in (model.name.lower(), model.stem.lower())


def _refuse_unknown_sections(
    user: Config, models: Sequence[catalogue.Entry | Path], config_path: Path | None
) -> None:
    stems = [model.stem for model in models if isinstance(model, Path)]
    for key in user.models:
        if not (catalogue.find(key) or _names_a_file(key) or key.lower() in map(str.lower, stems)):
            raise InputError(
                f"{config_path}: models: unknown model {key!r}. "
                f"{suggest(key, [*_official_names(), *stems])} "
                "Name your own model by its file, with .onnx."
            )


def _names_a_file(text: str) -> bool:
    return "/" in text or text.lower().endswith(".onnx")


def _official_names() -> list[str]:
    return [entry.name for entry in catalogue.entries()]
