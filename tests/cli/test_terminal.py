import io

import pytest

from accelbench.cli import models, terminal
from accelbench.terminal_codes import without_controls, without_escapes
from accelbench.zoo import catalogue


class Screen(io.StringIO):
    def isatty(self):
        return True


def test_piped_rows_end_with_their_last_word(capsys):
    out = terminal.console()
    out.print(terminal.fields(("Model", "a long name"), ("Batch", "1")))
    out.print("two ", end="")
    out.print("parts")
    assert capsys.readouterr().out == "Model  a long name\nBatch  1\ntwo parts\n"


@pytest.mark.parametrize("width", [80, 90, 91])
def test_list_gives_each_model_one_line_of_a_terminal(monkeypatch, width):
    monkeypatch.setenv("COLUMNS", str(width))
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stdout", screen := Screen())
    models.list_command(as_json=False)
    rows = without_escapes(screen.getvalue()).splitlines()[2:-2]
    for row, entry in zip(rows, catalogue.entries(), strict=True):
        assert entry.name in row and entry.task in row


def test_a_foreign_log_keeps_its_text_and_its_lines():
    log = "\x1b[1;31mred\x1b[0m\x1b]0;title\x07\t50%\r100%\x1b[?25h\x1b(B\nwhy?[1m"
    assert without_escapes(log) == "red\t50%\r100%\nwhy?[1m"
    assert without_controls(log) == "red\t50%100%\nwhy?[1m"
