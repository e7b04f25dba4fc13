"""The report's JSON Schema. `python -m support.schema`, with `tests` on the path, writes it."""

import json
from pathlib import Path

import msgspec

from accelbench.report import FORMAT, RULES, Report
from accelbench.soak_report import SoakReport

SHIPPED = Path(__file__).parents[2] / "docs/report.schema.json"


def generate():
    (of_run, of_soak), definitions = msgspec.json.schema_components([Report, SoakReport])
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": FORMAT,
        "description": "What `bench run` and `bench soak` save. Later releases may add keys.",
        "properties": {"format": {"const": FORMAT}, "rules": {"const": RULES}},
        "if": {"required": ["soak"]},
        "then": of_soak,
        "else": of_run,
        "$defs": dict(sorted(definitions.items())),
    }


def _laid_out(value, depth=0):
    """A line for each key of a report, so that a change shows as one line."""
    if not (isinstance(value, dict) and value and depth < 4):
        return json.dumps(value)
    indent = "  " * depth
    lines = (f"{indent}  {json.dumps(k)}: {_laid_out(v, depth + 1)}" for k, v in value.items())
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


if __name__ == "__main__":
    SHIPPED.write_text(_laid_out(generate()) + "\n")
