"""What one command takes, its neighbours take too."""

import pytest
from click.testing import CliRunner

from accelbench.cli import export, run, visualize
from accelbench.cli.main import bench as root


def called_with(monkeypatch, module, name, line):
    calls = []
    monkeypatch.setattr(module, name, lambda first, **_: calls.append(first))
    outcome = CliRunner().invoke(root, line.split(), catch_exceptions=False)
    assert outcome.exit_code == 0, outcome.output
    (only,) = calls
    return only


@pytest.mark.parametrize("command", ["run", "soak"])
@pytest.mark.parametrize("models", ["a.onnx vit", "--models a.onnx vit"])
def test_models_may_be_arguments(monkeypatch, command, models):
    flags = called_with(monkeypatch, run, "measure_command", f"{command} {models} --threads 1")
    assert flags.models == ("a.onnx", "vit")


def test_a_run_of_no_model_says_how_to_name_one(bench):
    assert "No model was named" in bench.refusal("run")


@pytest.mark.parametrize("folder", ["lab", "--results lab"])
def test_a_folder_of_reports_is_an_argument_or_a_flag(monkeypatch, folder):
    assert called_with(monkeypatch, export, "export_command", f"export {folder}") == ("lab",)
    assert called_with(monkeypatch, visualize, "visualize_command", f"visualize {folder}") == "lab"


def test_the_dashboard_refuses_two_folders():
    outcome = CliRunner().invoke(root, ["visualize", "a", "--results", "b"])
    assert outcome.exit_code == 2
    assert "one folder" in outcome.output


@pytest.mark.parametrize("command", [[], ["run"], ["service", "install"]])
def test_help_is_also_a_command(command):
    by_word, by_flag = (
        CliRunner().invoke(root, words) for words in (["help", *command], [*command, "--help"])
    )
    assert by_word.exit_code == 0
    assert by_word.output == by_flag.output
