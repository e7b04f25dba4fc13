"""`bench inspect`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import click

from accelbench.cli import flags, terminal
from accelbench.cli.exit_codes import DONE
from accelbench.cli.terminal import number
from accelbench.graph.describe import Description, describe_entry, describe_file
from accelbench.graph.signature import Declared, settle, write_shape
from accelbench.measure.figures import MB
from accelbench.report_file import to_json
from accelbench.request import find_model


def inspect_command(name: str, shapes: Sequence[str], as_json: bool) -> int:
    model = find_model(name)
    given = flags.shapes(shapes)
    if isinstance(model, Path):
        found = describe_file(model, given)[0]
    else:
        found = describe_entry(model)
        settle(found.name, found.inputs, found.outputs, given)
    if as_json:
        click.echo(to_json(found), nl=False)
        return DONE
    by_count = sorted(found.operators.items(), key=lambda pair: -pair[1])
    rows = [
        ("Model", f"{found.name}{' (official, seeded weights)' * found.official}"),
        ("SHA-256", found.sha256),
        ("Size", f"{number(found.size_bytes / MB)} MB"),
        ("Opset", str(found.opset or "none")),
        ("Precision", found.precision),
        ("Parameters", f"{found.parameters:,}"),
        ("Weights", f"{number(found.weight_bytes / MB)} MB"),
        ("MACs", _macs(found)),
        *(("Input", _tensor(entry)) for entry in found.inputs),
        *(("Output", _tensor(entry)) for entry in found.outputs),
        ("Operators", ", ".join(f"{operator} {count}" for operator, count in by_count)),
    ]
    terminal.console().print(terminal.fields(*rows))
    return DONE


def _macs(found: Description) -> str:
    if found.macs is not None:
        return f"{found.macs:,} at batch {found.macs_batch}"
    why = found.null_reasons["macs"]
    if found.macs_counted:
        return f"at least {found.macs_counted:,} at batch {found.macs_batch}; {why}"
    return f"unknown; {why}"


def _tensor(entry: Declared) -> str:
    if entry.dtype in ("sequence", "map"):
        return f"{entry.name}: a {entry.dtype}"
    shape = write_shape(None) if entry.shape is None else f"[{', '.join(map(str, entry.shape))}]"
    return f"{entry.name}: {entry.dtype} {shape}"
