"""The commands of the README and of the Chinese page, run as they stand."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from accelbench import report_file
from accelbench.verification.verify import verify

from support import manual
from support.runs import BENCH

CHINESE = manual.ROOT / "docs/quickstart-zh.md"
# Steps that cannot be taken from inside a test, with the script that takes each, or its like.
_LEFT_TO_SCRIPTS = {
    "python3 -m venv .venv": (".ci/run", "python3 -m venv .venv\n"),
    ".venv/bin/pip install -e '.[test]'": (".ci/run", ".venv/bin/pip install --quiet -e '.[test"),
    ".venv/bin/pip install .": (".ci/try-offline", "--find-links wheels accelbench"),
    ".venv/bin/pytest": (".ci/run", "\n.venv/bin/pytest"),
}


def steps(page, *, needs_a_board=False):
    return [
        step.strip()
        for block in manual.blocks(page)
        if block.language == "sh" and block.needs_a_board == needs_a_board
        for line in block.text.splitlines()
        for step in line.partition(" #")[0].split("&&")
    ]


@pytest.mark.timeout(600)
def test_the_commands_run(bench):
    (bench.folder / ".venv").symlink_to(Path(BENCH).parents[1])
    # Those that the two pages share are run once.
    ours = dict.fromkeys([*steps(manual.README), *steps(CHINESE)])
    script = "\n".join(step for step in ours if step not in _LEFT_TO_SCRIPTS)
    done = subprocess.run(
        ["bash", "-euc", f"{script}\ncomplete -p bench"],
        cwd=bench.folder,
        env=bench.env | {"PATH": os.defpath},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr

    (path,) = (bench.folder / "results").iterdir()
    report = report_file.read(path)
    assert verify(report) == []
    assert report.results[0].official
    assert "_bench_completion" in done.stdout
    # The Chinese page explains the output by its English labels.
    table = CHINESE.read_text(encoding="utf-8").partition("| 输出 |")[2].partition("\n\n")[0]
    labels = re.findall("`(.+?)`", "".join(row.split("|")[1] for row in table.splitlines()[1:]))
    assert labels
    assert [label for label in labels if label not in done.stdout] == []


def test_the_other_steps_are_taken_by_ci():
    for script, line in _LEFT_TO_SCRIPTS.values():
        assert line in (manual.ROOT / script).read_text()


def test_the_chinese_pages_steps_on_a_board_are_the_english_ones():
    theirs = steps(CHINESE, needs_a_board=True)
    assert theirs == steps(manual.ROOT / "docs/daemon.md")[: len(theirs)] != []
