"""The manual names only pages, commands, flags and keys that exist."""

import re
import shlex
from contextlib import suppress
from urllib.parse import unquote

import click
import msgspec
import pytest

from accelbench import config, environment
from accelbench.backends.registry import KINDS
from accelbench.cli.main import bench
from accelbench.fleet import matrix, plan
from accelbench.sensors.boards import Board

from support import command_reference, manual
from support.manual import PAGES, README, ROOT

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
_SOURCE_FOLDERS = ("accelbench", "services", "models", "configs", "systemd", "examples", "tests")
_SOURCE_SUFFIXES = (".py", ".toml", ".js", ".c", ".h")
# Of other programs, where a page names them without their command.
_FOREIGN_FLAGS = {"--force-reinstall", "--noTF32", "--with_opencl"}


def broken_links(page):
    for link in map(unquote, manual.links(page)):
        if not re.match("[a-z]+:", link):
            name, _, anchor = link.partition("#")
            target = (page.parent / name).resolve() if name else page
            if not target.exists() or (anchor and anchor not in manual.anchors(target)):
                yield link


def command_lines(text):
    """The words after each `bench`, to the end of that command."""
    for line in text.replace("\\\n", " ").splitlines():
        for start in re.finditer(r"(?<![\w.-])bench (?=[a-z-])", line):
            lexer = shlex.shlex(line[start.end() :], posix=True, punctuation_chars=True)
            lexer.whitespace_split, words = True, []
            with suppress(ValueError):  # The quote that closes "$(bench ...)".
                for word in lexer:
                    if word[:1] in tuple("|&;<>)"):
                        break
                    words.append(word)
            yield words


def flags_of(command):
    options = (one for one in command.params if isinstance(one, click.Option))
    return {"--help", *(name for option in options for name in option.opts)}


def problem_with(words, *, is_whole):
    """A line that is not whole may lack values and arguments."""
    command, rest = bench, list(words)
    while isinstance(command, click.Group) and rest and re.match("[a-z]", rest[0]):
        if not (command := command.commands.get(rest.pop(0))):
            return "no such command"
    flags = {word.partition("=")[0] for word in rest if re.match("--?[a-z]", word)}
    if unknown := flags - flags_of(command):
        return f"no {min(unknown)}"
    try:
        if is_whole and "--help" not in flags:
            command.make_context("bench", rest)
    except click.UsageError as error:
        return error.format_message()
    return None


def every_flag(command=bench):
    children = command.commands.values() if isinstance(command, click.Group) else ()
    return flags_of(command).union(*map(every_flag, children))


def wrong_commands(page):
    texts = [(span, False) for span in manual.spans(page)]
    texts += [(one.text, one.language == "sh") for one in manual.blocks(page)]
    for text, is_whole in texts:
        for words in command_lines(text):
            if problem := problem_with(words, is_whole=is_whole):
                yield f"bench {' '.join(words)}: {problem}"
    known = every_flag() | _FOREIGN_FLAGS
    for span in manual.spans(page):
        if (flag := re.match(r"--[a-zA-Z][\w-]*", span)) and flag[0] not in known:
            yield f"{flag[0]}: no command has it"


def load(path):
    text = path.read_text()
    if "[[work]]" in text:
        assert matrix.jobs_of(plan.read(path))
    elif "[[board]]" in text:
        assert msgspec.toml.decode(text, type=dict[str, list[Board]])["board"]
    elif "[project." not in text:  # test_plugin.py holds those to the example.
        config.load(path)


@each_page
def test_links_and_anchors_resolve(page):
    assert list(broken_links(page)) == []


@each_page
def test_commands_and_flags_exist(page):
    assert list(wrong_commands(page)) == []


def test_the_checks_see_what_is_wrong(tmp_path):
    (page := tmp_path / "page.md").write_text(
        "# `bench run` it\n[a](#bench-run-it) [b](#gone) [c](gone.md) `bench walk` `--fast`\n"
        '```sh\nid=$(bench soak vit \\\n --lasting 3h)\necho "$(bench verify)"\nbench list\n```'
    )
    assert list(broken_links(page)) == ["#gone", "gone.md"]
    assert list(wrong_commands(page)) == [
        "bench walk: no such command",
        "bench soak vit --lasting 3h: no --lasting",
        "bench verify: Missing argument 'REPORT'.",
        "--fast: no command has it",
    ]


def test_the_readme_links_every_page():
    assert {f"docs/{page.name}" for page in PAGES[1:]} <= set(manual.links(README))


def test_the_source_names_pages_that_exist():
    files = (one for folder in _SOURCE_FOLDERS for one in (ROOT / folder).rglob("*"))
    texts = (one.read_text() for one in files if one.suffix in _SOURCE_SUFFIXES)
    named = {name for text in texts for name in re.findall(r"docs/[\w-]+\.md", text)}
    assert named
    assert [name for name in named if not (ROOT / name).exists()] == []


@each_page
def test_files_of_the_repository_that_a_page_names_exist(page):
    paths = (span for span in manual.spans(page) if re.fullmatch(r"[\w./-]+", span))
    own = [
        path for path in paths if path.startswith(("accelbench/", "services/", "tests/", ".ci/"))
    ]
    assert [path for path in own if not (ROOT / path).exists()] == []


def test_the_command_reference_is_current():
    assert command_reference.PAGE.read_text(encoding="utf-8") == command_reference.render(), (
        "Run: PYTHONPATH=tests python -m support.command_reference"
    )


@each_page
def test_example_configs_in_a_page_load(page, tmp_path):
    for number, block in enumerate(manual.blocks(page)):
        if block.language in ("toml", "json"):
            (path := tmp_path / f"{number}.{block.language}").write_text(block.text)
            load(path)


@pytest.mark.parametrize(
    "path",
    [one for one in sorted((ROOT / "configs").iterdir()) if one.suffix in (".toml", ".json")],
    ids=lambda path: path.name,
)
def test_shipped_configs_load(path):
    load(path)


def test_the_daemons_config_loads_with_its_examples_switched_on(tmp_path):
    shipped = (ROOT / "configs/daemon.toml").read_text()
    (path := tmp_path / "all.toml").write_text(re.sub(r"(?m)^# (\[.*\]$|\S+ = )", r"\1", shipped))
    daemon = config.overlay(config.load(path).daemon)
    assert daemon.keys() == set(config.DaemonSection.__struct_fields__)
    assert [key for key in daemon if key not in manual.spans(ROOT / "docs/config.md")] == []


def hardware_rows():
    """By each name in a row's first cell, whether it has run. `:b` after `a:x` is `a:b`."""
    found, backend = {}, ""
    for line in (ROOT / "docs/hardware.md").read_text().splitlines():
        if line.startswith("| "):
            part, answer = line.split("|")[1:3]
            for name in re.findall("`(.+?)`", part):
                backend = name.partition(":")[0] or backend
                found[backend + name if name[0] == ":" else name] = answer.startswith(" yes")
    return found


def test_the_table_of_hardware_agrees_with_the_codes_marks():
    marks = {
        f"{name}:{device}": offer.run_on_hardware
        for name, kind in KINDS.items()
        for device, offer in kind.devices.items()
    } | dict.fromkeys(environment.NOT_RUN_ON_HARDWARE, False)
    rows = hardware_rows()
    assert {name: rows.get(name) for name in marks} == marks


@each_page
def test_each_row_of_a_table_has_all_its_cells(page):
    """Markdown pads or cuts such a row in silence."""
    lines = page.read_text(encoding="utf-8").splitlines()
    for table in (one for one in manual.tokens(page) if one.type == "table_open"):
        rows = lines[slice(*table.map)]
        bars = [len(re.findall(r"(?<!\\)\|", row)) for row in rows]
        assert [row for row, count in zip(rows, bars, strict=True) if count != bars[0]] == []
