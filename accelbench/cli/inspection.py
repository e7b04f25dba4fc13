"""`bench inspect`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import click
from msgspec.structs import asdict

from accelbench.cli import flags, terminal
from accelbench.cli.terminal import number
from accelbench.declaration import Declared
from accelbench.errors import one_line
from accelbench.exit_codes import DONE
from accelbench.graph.describe import Description, describe_entry, describe_file
from accelbench.graph.signature import settle, write_shape
from accelbench.measure.figures import MB
from accelbench.report_file import to_json
from accelbench.request import find_model
from accelbench.zoo.catalogue import Entry


def inspect_command(name: str, shapes: Sequence[str], as_json: bool, tensors: bool) -> int:
    model = find_model(name)
    given = flags.shapes(shapes)
    if isinstance(model, Path):
        found = describe_file(model, given)[0]
    else:
        found = describe_entry(model)
        settle(found.name, found.inputs, found.outputs, given)
    if tensors:
        _list_tensors(model, found, given, as_json)
        return DONE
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
        *(("Input", describe_tensor(entry)) for entry in found.inputs),
        *(("Output", describe_tensor(entry)) for entry in found.outputs),
        ("Operators", ", ".join(f"{operator} {count}" for operator, count in by_count)),
    ]
    terminal.console().print(terminal.fields(*rows))
    return DONE


def _list_tensors(
    model: Entry | Path, found: Description, given: dict[str, list[int]], as_json: bool
) -> None:
    from accelbench.surgery import files, tensor_list

    listed, reasons = tensor_list.tensors_of(files.outline(model), model.name, given)
    if as_json:
        more = {"tensors": listed, "null_reasons": found.null_reasons | reasons}
        click.echo(to_json(asdict(found) | more), nl=False)
        return
    rows = [("MACs", "cut", "operator", "type", "shape", "name")]
    for entry in listed:
        others = entry.cut_with
        cut = "" if others is None else f"+ {','.join(others)}" if others else "clean"
        share = "-" if entry.macs_share is None else f"{entry.macs_share:.1%}"
        shape = "?" if entry.shape is None else f"[{', '.join(map(str, entry.shape))}]"
        rows.append(
            (share, cut, entry.producer or "(input)", entry.dtype or "?", shape, entry.name)
        )
    # No table, which would fold the names that are here to be copied, and takes seconds to draw.
    cells = [[one_line(cell, 60) for cell in row[:-1]] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = []
    for (share, *rest), row in zip(cells, rows, strict=True):
        name = row[-1] if row[-1].isprintable() else ascii(row[-1])
        lines.append("  ".join([share.rjust(widths[0]), *map(str.ljust, rest, widths[1:]), name]))
    out = terminal.console()
    out.out(lines[0], style="bold")
    out.out("\n".join(lines[1:]))
    why = reasons.get("macs_share")
    notes = (
        f"MACs: unknown; {why}" if why else "MACs: the share that `bench cut --to NAME` keeps.",
        "cut: `--from NAME` needs no other tensor (clean), or only the inputs after the +.",
    )
    for note in notes:
        out.print(terminal.text(note, "dim"), soft_wrap=True)


def _macs(found: Description) -> str:
    if found.macs is not None:
        return f"{found.macs:,} at batch {found.macs_batch}"
    why = found.null_reasons["macs"]
    if found.macs_counted:
        return f"at least {found.macs_counted:,} at batch {found.macs_batch}; {why}"
    return f"unknown; {why}"


def describe_tensor(entry: Declared) -> str:
    if entry.dtype in ("sequence", "map"):
        return f"{entry.name}: a {entry.dtype}"
    shape = write_shape(None) if entry.shape is None else f"[{', '.join(map(str, entry.shape))}]"
    return f"{entry.name}: {entry.dtype} {shape}"
