"""`bench --help` by task, and Tab: what is offered, and what it does to a real shell's line."""

import os
import pty
import select
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
from click.shell_completion import BashComplete
from click.testing import CliRunner

from accelbench.cli import shells
from accelbench.cli.main import bench as root
from accelbench.cli.tasks import TASKS
from accelbench.keys import Board, Keyring

from support.runs import BENCH, PATIENCE_S

# Each loads the script as `bench completion --help` says, and has Ctrl-T run `echo <the line>`.
_SHELLS = {
    "bash": (
        ["bash", "--norc", "-i"],
        """eval "$(bench completion bash)"; bind '"\\C-t":"\\C-aecho LINE \\C-m"'""",
    ),
    "zsh": (
        ["zsh", "-f", "-i"],
        'autoload -U compinit; compinit -u; eval "$(bench completion zsh)"; '
        "bindkey -e; bindkey -s '^T' '^Aecho LINE ^M'",
    ),
}
_LINES = {
    "bench lead": "bench leaderboard",
    "bench run --models resnet50,mob": "bench run --models resnet50,mobilenetv2",
    "bench run --backend openvino:n": "bench run --backend openvino:npu",
    "bench run --backend browser:wasm --rem": "bench run --backend browser:wasm --remote",
    "bench jobs --remote=or": "bench jobs --remote=orin",
    "bench inspect yo": "bench inspect yolo.onnx",
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("ACCELBENCH_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PATH", f"{Path(BENCH).parent}:{os.environ['PATH']}")
    boards = [Board(name, "tcp://board:7373", bytes(32)) for name in ("orin", "pi5", "$(reboot)")]
    Keyring(tmp_path / "home/state").save_boards(boards)
    for name in ("yolo.onnx", "mine.onnx", "m;rm.onnx", "manual.txt"):
        (tmp_path / name).touch()
    return tmp_path


def offered(line):
    shells.prepare(root)
    *args, incomplete = line.split(" ")
    items = BashComplete(root, {}, "bench", shells.VARIABLE).get_completions(args, incomplete)
    return [item.value if item.type == "plain" else f"<{item.type}>" for item in items]


def test_help_lists_each_command_once_under_its_task_with_its_whole_summary():
    text = CliRunner().invoke(root, ["--help"], terminal_width=80).output
    sections = {part.partition(":\n")[0]: part for part in text.split("\n\n")}
    for task, commands in TASKS.items():
        listed = [line.split()[0] for line in sections[task].splitlines()[1:] if line[2] != " "]
        assert listed == [command.name for command in commands]
    assert sum(map(len, TASKS.values())) == len(root.commands)
    assert "...\n" not in text.partition("\n")[2]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("run --models m", ["mobilenetv2", "mid", "mine.onnx"]),
        ("run --models CLIP", ["clipseg", "clip"]),
        ("run --models clip,cl", ["clip,clipseg"]),
        ("run --models vit,yo", ["vit,yolo.onnx"]),
        ("run --models yo", ["<file>"]),
        ("prune m", ["mobilenetv2", "mine.onnx"]),
        ("soak --backend on", ["onnxruntime"]),
        ("probe --backend browser,openvino:g", ["browser,openvino:gpu"]),
        ("watch --remote ", ["orin", "pi5"]),
        ("setup paddlel", ["paddlelite"]),
        ("convert a.onnx --to rk", ["rknn"]),
        ("cut a.onnx --to ", []),
        ("conformance --only stamps,se", ["stamps,several-tensors"]),
        ("env --power-scope w", ["wall"]),
        ("compare old.onnx vi", ["vit"]),
        ("diagnose wh", ["whisper"]),
        ("fleet st", ["status"]),
        ("fleet ", ["<file>"]),
        ("verify ", ["<file>"]),
        ("run --inputs ", ["<file>"]),
        ("visualize --results ", ["<dir>"]),
        ("service install --root ", ["<dir>"]),
        ("no-such-command --models m", []),
    ],
)
def test_what_tab_offers(folder, line, expected):
    assert offered(line) == expected


def test_a_damaged_list_of_boards_offers_nothing(folder):
    (folder / "home/state/keys/boards").write_text("orin tcp://board:7373 not-a-key\n")
    assert offered("jobs --remote ") == []


def test_tab_imports_no_runtime_and_no_numpy(folder):
    code = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules))\n"
        "from accelbench.cli import shells, suggestions\n"
        "for suggest in suggestions._BY_NAME.values(): suggest('')"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "accelbench.backends.registry" in loaded
    assert not {"numpy", "onnx", "onnxruntime", "rich", "structlog"} & set(loaded)


@pytest.mark.parametrize("shell", ["bash", pytest.param("zsh", marks=pytest.mark.slow)])
def test_tab_completes_the_line_in_a_real_shell(folder, shell):
    command, setup = _SHELLS[shell]
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        ["setsid", "--ctty", *command],
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        env={**os.environ, "TERM": "dumb"},
    ) as process:
        try:
            _type(ours, f"{setup}; echo LINE ready\n")
            completed = {typed: _type(ours, f"{typed}\t\x14") for typed in _LINES}
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)
    assert completed == _LINES


@pytest.mark.slow
def test_tab_completes_the_line_in_fish(folder):
    for typed, expected in _LINES.items():
        script = "bench completion fish | source; complete --do-complete $argv[1]"
        (only,) = subprocess.check_output(["fish", "-c", script, typed], text=True).splitlines()
        assert only.partition("\t")[0] == expected.split()[-1]


def _type(terminal, keys):
    """What the shell then echoes after `LINE`."""
    os.write(terminal, keys.encode())
    shown, deadline = "", time.monotonic() + PATIENCE_S
    while select.select([terminal], [], [], max(0, deadline - time.monotonic()))[0]:
        shown += os.read(terminal, 4096).decode(errors="replace")
        with suppress(StopIteration):
            lines = shown.replace("\r", "\n").split("\n")[:-1]
            return next(line[5:] for line in lines if line.startswith("LINE "))
    pytest.fail(f"The shell answered only: {shown!r}")
