"""Turn flags and config files into what a client asks for, refusing whatever is wrong."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from msgspec import UNSET
from msgspec.structs import replace

from accelbench import config, report_file
from accelbench.config import Config, ModelSection
from accelbench.errors import InputError, one_line, suggest
from accelbench.job import Baseline
from accelbench.measure import score
from accelbench.protocol import ModelSpec
from accelbench.report import Reference, Weights
from accelbench.verification.verify import verify
from accelbench.zoo import catalogue


def find_models(names: Sequence[str], weights: Weights = "seeded") -> list[catalogue.Entry | Path]:
    """Each once. `all` and a tier's name stand for their models that come with those weights."""
    found: list[catalogue.Entry | Path] = []
    for name in names:
        group = catalogue.group(name)
        with_weights = [entry for entry in group if weights in catalogue.variants(entry)]
        found += with_weights or group or [find_model(name)]
    return [model for index, model in enumerate(found) if model not in found[:index]]


def find_model(text: str) -> catalogue.Entry | Path:
    """A catalogue entry, or the absolute path of a user's file."""
    if entry := catalogue.find(text):
        return entry
    path = Path(text).absolute()
    try:
        path = Path(text).expanduser().absolute()
        if path.is_file():
            return path
        if path.is_symlink() and not path.exists():
            raise InputError(
                f"{text} is a link to {path.readlink()}, which is missing. "
                "Copy the model again with cp -rL, which follows links."
            )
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


def model_specs(
    names: Sequence[str],
    user: Config,
    config_path: Path | None,
    flags: ModelSection,
    inputs: Path | None = None,
) -> list[ModelSpec]:
    """Only what the user set: the defaults are those of the machine that measures."""
    models = find_models(names, config.overlay(user.defaults, flags).get("weights", "seeded"))
    folder = config_path.parent if config_path else Path()
    _refuse_unknown_sections(user, models, config_path)
    if inputs and not inputs.is_file():
        raise InputError(f"There is no file of inputs {inputs}. Check the path.")
    specs = []
    labels = _labels(models)
    for model in models:
        own = [section for key, section in user.models.items() if _is_about(key, model, folder)]
        spec = ModelSpec(
            name=labels[str(model)] if isinstance(model, Path) else model.name,
            settings=ModelSection(**config.overlay(user.defaults, *own, flags)),
            local_path=str(model) if isinstance(model, Path) else None,
            local_inputs=str(inputs.absolute()) if inputs else None,
        )
        if spec not in specs:
            specs.append(spec)
    return specs


def without_backend(spec: ModelSpec) -> ModelSpec:
    """For a command that takes the model's inputs from a config, and none of its runtime."""
    keys = ("backend", "options", "precision", "python", "streams")
    return replace(spec, settings=replace(spec.settings, **dict.fromkeys(keys, UNSET)))


def baselines(path: Path) -> list[Baseline]:
    """The results in a report that others can be scored against."""
    report = report_file.read(path)
    if problems := verify(report):
        raise InputError(
            f"The reference {path} does not verify: {problems[0].key} {problems[0].problem}. "
            "Use an unedited report."
        )
    has_several = len({result.backend.label for result in report.results}) > 1
    found = [
        Baseline(
            model=result.model,
            reference=Reference(
                figures=score.measured(result.headline),
                origin="report",
                description=f"{result.model.name} on {report.device.name}"
                + f" with {result.backend.label}" * has_several
                + f", from {path.name}",
                model_sha256=result.model.sha256,
                power_scope=result.headline.power_scope,
            ),
        )
        for result in report.results
        if result.headline and result.headline.memory_mb and result.method.rate_hz is None
    ]
    if not found:
        raise InputError(
            f"The reference {path} has nothing to score by. "
            "Use a finished, unpaced run whose memory was measured."
        )
    return found


def _labels(models: Sequence[catalogue.Entry | Path]) -> dict[str, str]:
    """Each file's stem, with as many of its folders as tell it from its namesakes."""
    files = {model: (*model.parts[:-1], model.stem) for model in models if isinstance(model, Path)}
    taken = [(model.name,) for model in models if not isinstance(model, Path)]
    labels = {}
    for path, parts in files.items():
        others = [*taken, *(other for file, other in files.items() if file != path)]
        depths = (n for n in range(1, len(parts)) if all(parts[-n:] != o[-n:] for o in others))
        depth = next(depths, None)
        labels[str(path)] = ("/".join(parts[-depth:]) if depth else path.name)[-200:]
    return labels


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
