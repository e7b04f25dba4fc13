import codecs
from importlib import resources

import pytest

from accelbench import paths
from accelbench.errors import InputError
from accelbench.fleet import estimate, matrix, plan
from accelbench.keys import Board, Keyring

from support import models

HEAD = """\
boards = ["a", "b", "c"]
[pools]
pi = ["a", "b"]
[[work]]
"""
WORK = HEAD + 'pool = "pi"\nmodels = ["vit"]\n'


@pytest.fixture
def jobs_of(tmp_path):
    def read(text):
        (tmp_path / "plan.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return matrix.jobs_of(plan.read(tmp_path / "plan.toml"))

    return read


def names(jobs):
    return [job.name for job in jobs]


def test_the_example_is_a_plan():
    jobs = matrix.jobs_of(plan.read(resources.files("accelbench.configs") / "fleet.toml"))
    assert [job.target for job in jobs] == ["pi-1", "pi-2", "pi-3", "orin"] + ["pi"] * 8 + [
        "orin"
    ] * 4


def test_lists_multiply_but_batches_are_swept_by_one_job(jobs_of):
    jobs = jobs_of(
        HEAD + 'boards = ["pi", "c", "a"]\nmodels = ["vit", "bert"]\nthreads = [1, 2]\n'
        "batches = [4, 1]\nruns = 2\n[defaults]\nrepeats = 3\nthreads = 8\n"
    )
    assert len(set(names(jobs))) == len(jobs) == 3 * 2 * 2 * 2
    settings = [job.work.spec.models[0].settings for job in jobs]
    assert {(one.threads, one.repeats, *one.batches) for one in settings} == {
        (1, 3, 1, 4),
        (2, 3, 1, 4),
    }
    assert jobs[1].title == "vit onnxruntime:cpu threads=1, run 2"


def test_options_merge_with_the_defaults_and_may_vary(jobs_of):
    jobs = jobs_of(
        WORK + 'options = [{optimization = "all"}, {optimization = "basic"}]\n'
        "[defaults]\noptions = {spinning = false}\n"
    )
    assert [job.work.spec.models[0].settings.options for job in jobs] == [
        {"spinning": False, "optimization": level} for level in ("all", "basic")
    ]


def test_no_two_works_have_one_title(jobs_of, tmp_path):
    for folder in ("old", "new"):
        (tmp_path / folder).mkdir()
        models.relu(tmp_path / folder / "own.onnx")
    with (tmp_path / "new/own.onnx").open("ab") as file:
        file.write(b"\x32\x01x")  # A doc string.
    more = '[[work]]\npool = "pi"\nmodels = '
    *settings, old, new = jobs_of(
        f'{WORK}threads = 1\nbatches = [1, 2]\n{more}"vit"\nthreads = 2\nno_power = true\n'
        f'{more}"old/own.onnx, new/own.onnx"\n[defaults]\nrepeats = 3'
    )
    assert [set(job.title.split()[2:]) for job in settings] == [
        {"threads=1", "batches=1,2"},
        {"threads=2", "no_power=true"},
    ]
    assert old.title == f"own onnxruntime:cpu ({old.work.id})" != new.title


def test_a_reports_name_is_the_same_in_every_release(jobs_of):
    """Or an upgrade would have a lab measure everything again."""
    (job,) = jobs_of(WORK + "threads = 2\nbatches = [1, 2]\nmin_seconds = 3\n")
    assert job.name == "pi_vit_onnxruntime-cpu_99c14f526449.json"


def test_a_changed_file_or_setting_is_new_work_and_a_rewording_is_not(jobs_of, tmp_path):
    models.relu(tmp_path / "own.onnx")
    text = HEAD + 'pool = "pi"\nmodels = ["own.onnx"]\nbatches = [1, 2]\nmin_seconds = 60\n'
    first = names(jobs_of(text))
    reworded = HEAD + 'Min-Seconds = "1m"\nbatches = "2,1"\nMODEL = "./own.onnx"\npool = "PI"\n'
    assert names(jobs_of(reworded)) == first
    assert names(jobs_of(text + "[[work]]\n" + text.removeprefix(HEAD))) == first
    assert names(jobs_of(text + "repeats = 4\n")) != first
    with (tmp_path / "own.onnx").open("ab") as file:
        file.write(b"\x32\x01x")  # A doc string.
    assert names(jobs_of(text)) != first


@pytest.mark.parametrize(
    "saved",
    [codecs.BOM_UTF8 + WORK.encode(), WORK.replace("\n", "\r\n").encode("utf-16")],
    ids=["bom", "utf-16"],
)
def test_a_plan_is_read_as_windows_saves_it(jobs_of, saved):
    assert names(jobs_of(saved)) == names(jobs_of(WORK))


def test_what_only_a_board_knows_is_left_to_it(jobs_of):
    jobs = jobs_of(
        'plugins = ["mychip"]\n' + WORK + 'backends = ["mychip:npu", "openvino"]\nmeter = "usb"\n'
        '[[work]]\npool = "pi"\nmodels = "vit"\nbackend = "runner"\noptions = {command = "x"}\n'
        '[[work]]\npool = "pi"\nmodels = "vit"\npython = "jetson"\n'
    )
    assert [job.work.backend.partition(":")[0] for job in jobs] == [
        "mychip",
        "openvino",
        "runner",
        "onnxruntime",
    ]


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (WORK + "thread_count = 2", 7, "Did you mean threads?"),
        (WORK + "threads = [\n  1,\n  0,\n  2,\n]\nrepeats = 1", 9, "threads: expected"),
        (WORK + "[[work]]\npool = 'pi'\nmodels = [\n'vit',\n'resnet5',\n]", 11, "resnet50"),
        (WORK + "backends = ['openvino',\n'onnxrunime']", 8, "Did you mean onnxruntime?"),
        (WORK + "backend = 'openvino'\nBackends = 'x'", 8, "twice"),
        (WORK + "repeats = 1\noptions = {optimization = 'most'}\nthreads = 1", 8, "optimization"),
        (WORK + "streams = 2\n[defaults]\nrate_hz = 30", 9, "paces"),
        (WORK + "[work.inputs.x]\n\nshape = '1xq'", 9, "not a list of sizes"),
        (WORK + "threads = []", 7, "empty"),
        (WORK + "runs = 0", 7, "runs"),
        (WORK + "runs = 20000\nthreads = [1, 2]", 4, "40,000 jobs"),
        (WORK + "inputs_file = 'x.npz'", 7, "no file of inputs"),
        (WORK + "artifacts = ['x.rknn']", 7, "no artifact"),
        (WORK + "threads = 1\nthreads = 2\n", 8, "not valid TOML"),
        (WORK + "patience_seconds = 5", 7, "top of the plan"),
        (HEAD + "models = ['gone.onnx']\npool = 'pi'", 5, "no model file"),
        (HEAD + "models = ['plan.toml/']\npool = 'pi'", 5, "plan.toml"),
        (HEAD + "models = [7]\npool = 'pi'", 5, "expected a name"),
        (HEAD + "models = 'vit'", 4, "goes nowhere"),
        (HEAD + "pool = 'pi'", 4, "no models"),
        (HEAD + "models = 'vit'\npool = 'c'", 6, "not a pool"),
        (HEAD + "models = 'vit'\nboards = ['pie']", 6, "Did you mean pi?"),
        (WORK.replace('"b"]\n[[', '"b"]\nother = ["b"]\n[['), 4, "in the pool pi already"),
        (WORK.replace("pi = ", "C = "), 3, "taken"),
        (WORK.replace('"c"', '"../c"'), 1, "cannot be a name"),
        ("[boards]\na = 'tcp://h'\nb = 'TCP://H:7373'", 3, "same board"),
        ("[boards]\na = 'http://h'", 2, "not an endpoint"),
        ("\npatience_seconds = -1\n" + WORK, 2, "patience_seconds"),
        ("pools = 3\nboards = 'a'", 1, "must be a table"),
    ],
    ids=lambda value: value[-24:] if isinstance(value, str) else None,
)
def test_a_bad_plan_is_refused_by_its_line(jobs_of, text, line, words):
    with pytest.raises(InputError) as refusal:
        jobs_of(text)
    assert f"line {line}:" in str(refusal.value).replace(f"line {line},", f"line {line}:")
    assert words in str(refusal.value)


def test_two_pairings_of_one_daemon_are_not_two_boards(jobs_of, tmp_path):
    jobs_of(WORK)
    Keyring(paths.state_dir()).save_boards([Board(n, "tcp://h:1", bytes(32)) for n in "ab"])
    with pytest.raises(InputError, match="line 1: b and a are the same board"):
        plan.read(tmp_path / "plan.toml").addresses("ab")


def test_the_estimate_shares_a_pools_work_after_each_boards_own(jobs_of):
    jobs = jobs_of(WORK + "runs = 5\n[[work]]\nboards = 'a'\nmodels = 'vit'\nruns = 3")
    assert estimate.plan_seconds(jobs, {"pi": ["a", "b"]}) == 4 * jobs[0].work.seconds
    (longer,) = jobs_of(WORK + "min_seconds = 12")
    assert longer.work.seconds - jobs[0].work.seconds == pytest.approx(10 * (5 + 5))
