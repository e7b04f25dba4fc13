"""`--artifact`, through a plug-in that loads nothing else."""

import hashlib
import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace

from accelbench import artifacts, config, preparation, resolve
from accelbench.config import Config, DaemonSection, ModelSection, PowerSection
from accelbench.errors import InputError
from accelbench.job import BackendChoice, GivenFile
from accelbench.measure import given
from accelbench.measure.backend_tasks import identify
from accelbench.protocol import LONGEST_NOTES, ArtifactSpec, JobSpec, ModelSpec

from support import boxed, models, plugins
from support.boxed import box
from support.runs import QUICK

BOXED = ("--backend", "boxed")


@pytest.fixture
def installed(bench):
    source = Path(boxed.__file__).read_text()
    folder = plugins.package(bench.folder / "site", "boxed", source, backends={"boxed": "Boxed"})
    plugins.add_to_path(bench, folder)
    return bench


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def resolved(backend, *names, own=None, for_owner=True, **settings):
    own = own or Config()
    files = [ArtifactSpec(name=name, sha256="0" * 64) for name in names]
    model = ModelSpec(
        name="resnet50", artifacts=files, settings=ModelSection(backend=backend, **settings)
    )
    site = resolve.site(own, PowerSection(), None, Path.cwd())
    return resolve.resolve(JobSpec(models=[model]), own, site, for_owner=for_owner)


def read(model, *headers, precision=None):
    """The preparation, in this process."""
    paths = [box(model.with_name(f"{n}.box"), model, n=n, **one) for n, one in enumerate(headers)]
    files = [GivenFile(path=str(path), notes=None) for path in paths]
    (request,) = resolved("onnxruntime").models
    request = replace(request, name="own", path=str(model), artifacts=files)
    runtime = identify(request.backend)
    prepared = preparation.prepare(request, runtime, model.with_name("scratch"), lambda *_: None)
    choice = BackendChoice(name="boxed", device="cpu", options={}, threads=1, precision=precision)
    return given.read(boxed.Boxed(choice), prepared, print)


def test_each_batch_gets_its_file_and_all_is_disclosed(installed, relu):
    one = box(relu.with_name("one.box"), relu, batch=1, precision="fp16")
    four = box(relu.with_name("four.BOX"), relu, batch=4, precision="fp16")
    (damaged := relu.with_name("two.box")).write_text("{")
    four.with_name("four.BOX.notes.txt").write_bytes("boxer -b 4\r\nfünf\r\n".encode("utf-16"))
    flags = ("--artifact", four, "--artifact", f"{one},{damaged}")
    run = installed.run(relu, *BOXED, *flags, batches="1,2,4")
    assert run.outcomes() == ["ok", "shape", "ok"]
    assert "two.box did not load" in run.result["batches"][1]["reason"]["detail"]
    told = run.result["disclosure"]
    assert [(a["batch"], a["sha256"], a["notes"]) for a in told["artifacts"]] == [
        (1, sha256(one), None),
        (4, sha256(four), "boxer -b 4\nfünf"),
    ]
    assert {a["source_sha256"] for a in told["artifacts"]} == {sha256(relu)}
    assert (run.result["backend"]["precision"], told["footprint"]["conversion_s"]) == ("fp16", None)
    assert "no_conversion_notes" in run.warnings()
    assert "other_precision" not in run.warnings()


@pytest.mark.slow
def test_a_file_of_another_model_gives_wrong_outputs(installed, relu):
    other = models.rowwise(relu.with_name("neg.onnx"), [models.node("Neg", ["x"], ["y"])])
    file = box(relu.with_name("a.box"), other, batch=1)
    run = installed.run(relu, *BOXED, "--artifact", file, "--precision", "int8", code=1)
    assert run.outcomes() == ["wrong_output"]
    assert "int8 as declared" in " ".join(run.stdout.split())


@pytest.mark.slow
def test_an_official_model_keeps_its_standing_unless_its_inputs_are_changed(installed):
    model = installed("fetch", "mobilenetv2").stdout.split()[-1]

    def measure(**header):
        file = box(installed.folder / "m.box", model, batch=2, precision="fp32", **header)
        run = installed("run", "--models", "mobilenetv2", *BOXED, "--artifact", file, *QUICK)
        installed.verify(run)
        assert run.outcomes() == ["shape", "ok", *["shape"] * 5]
        return run.result

    result = measure()
    assert result["unofficial_reasons"] == ["windows shorter than 2 s", "fewer than 5 repeats"]
    assert result["score"]
    result = measure(step=0.5)
    assert "not an official model" in result["unofficial_reasons"]
    assert "encodes them" in result["model"]["inputs"][0]["values"]


@pytest.mark.slow
def test_a_daemon_that_allows_it_is_sent_the_file(installed, daemon, relu):
    daemon.start(config={"daemon": {"artifacts": True, "plugins": ["boxed"]}})
    file = box(relu.with_name("a.box"), relu, batch=2, precision="int8")
    (notes := relu.with_name("log")).write_text("built with token=hunter2")
    flags = (*BOXED, "--artifact", file, "--artifact-notes", notes, "--remote", daemon.endpoint)
    (told,) = installed.run(relu, *flags, batches="2").result["disclosure"]["artifacts"]
    assert (told["sha256"], told["notes"]) == (sha256(file), "built with token=***")
    soak = installed("soak", "--models", relu, *flags, "--duration", "2s")
    installed.verify(soak)
    assert soak.soak["evidence"]["strands"][0]["batch"] == 2
    with daemon.client() as client:
        settings = {"backend": "boxed", "batches": [2], "repeats": 0, "min_seconds": 0.2}
        job = client.wait(client.submit(relu, settings=settings, artifacts=file).id)
        (told,) = client.report(job.id)["results"][0]["disclosure"]["artifacts"]
    assert told["sha256"] == sha256(file)
    path = {"name": "resnet50", "artifacts": [{"name": "a.box", "local_path": str(file)}]}
    assert "cannot name a path" in str(daemon.ask("Submit", key="k", job={"models": [path]}))


@pytest.mark.slow
def test_a_plug_in_refuses_what_it_cannot_load(installed, relu):
    def refusal(*flags):
        run = installed("run", "--models", relu, *BOXED, *flags, code=2)
        return run.stderr.splitlines()[-1]

    assert "cannot load ONNX. Give --artifact the model's .box file." in refusal()
    assert "end in .box" in refusal("--artifact", shutil.copy(relu, relu.with_name("a.zip")))
    file = box(relu.with_name("a.box"), relu)
    assert "one model" in refusal("--artifact", file, "--models", "resnet50")
    assert "a.box" in refusal("--artifact", file, "--report", file)
    assert file.read_bytes().startswith(b"{}")
    assert "loads no ONNX" in installed.refusal("conformance", *BOXED)


@pytest.mark.parametrize(
    ("headers", "words"),
    [
        ([{}], "does not tell in which precision"),
        ([{"precision": "int3"}], "no tolerance"),
        ([{"batch": 1, "precision": "fp16"}, {"batch": 2, "precision": "int8"}], "rank apart"),
        ([{"batch": 2, "precision": "int8"}] * 2, "both serve batch 2"),
        ([{"precision": "int8"}, {"batch": 2, "precision": "int8"}], "both serve batch 2"),
    ],
)
def test_files_that_make_no_one_result_are_refused(relu, headers, words):
    with pytest.raises(InputError, match=words):
        read(relu, *headers)


def test_a_file_for_another_batch_than_the_models_is_refused(tmp_path):
    with pytest.raises(InputError, match="fixed at 3"):
        read(models.relu(tmp_path / "three.onnx", 3), {"batch": 1, "precision": "fp32"})


def test_what_a_file_says_of_its_precision_outranks_the_flag(relu):
    told, declared = (read(relu, one, precision="fp16") for one in ({"precision": "int8"}, {}))
    assert (told.precision, told.given[0].is_declared) == ("int8", False)
    assert (declared.precision, declared.given[0].is_declared) == ("fp16", True)
    assert declared.why_not_at(64) is None


def test_a_precision_that_only_an_artifact_has_can_be_declared():
    section = config.validate({"precision": "TF32"}, ModelSection)
    (model,) = resolved("tensorrt", "a.plan", precision=section.precision).models
    assert model.backend.precision == "tf32"
    with pytest.raises(InputError, match="cannot run in tf32"):
        resolved("onnxruntime", precision="tf32")


def test_a_daemon_takes_none_unless_its_config_says_so():
    own = Config(runners={"npu": "/opt/run --fast"})
    asked = {"options": {"command": "npu"}, "for_owner": False}
    with pytest.raises(InputError, match=r"daemon\.artifacts = true"):
        resolved("runner", "a.x", own=own, **asked)
    own = replace(own, daemon=DaemonSection(artifacts=True))
    job = resolved("runner", "a.x", own=own, **asked)
    assert job.models[0].backend.options == {"command": "/opt/run --fast"}
    assert list(job.uploads) == [job.models[0].artifacts[0].path]
    with pytest.raises(InputError, match="cannot be called"):
        resolved("runner", "../a.x", own=own, **asked)


@pytest.mark.parametrize("options", [{"command": "/bin/true"}, {"COMMAND": "true"}])
def test_a_client_picks_a_runner_by_name_alone(options):
    with pytest.raises(InputError, match="picks a runner by name"):
        resolved("runner", own=Config(runners={"npu": "x"}), for_owner=False, options=options)


def test_a_file_goes_to_the_backend_that_takes_it():
    job = resolved("onnxruntime,rknn,runner", "a.rknn", "b.x", options={"command": "x"})
    names = [[Path(one.path).name for one in model.artifacts] for model in job.models]
    assert names == [[], ["a.rknn"], ["b.x"]]
    for backend, name, words in (
        ("onnxruntime", "a.rknn", "Give --backend rknn"),
        ("onnxruntime", "a.onnx", "to --models"),
        ("rknn,ascend", "a.rknn", "convert MODEL --to ascend"),
    ):
        with pytest.raises(InputError, match=words):
            resolved(backend, name)


def test_a_long_log_keeps_its_start_and_end(tmp_path):
    (file := tmp_path / "a.rknn").write_text("x")
    (log := tmp_path / "log").write_text("\x1b[31mfirst\x1b[0m\n" + "so on\n" * 10**5 + "last")
    (spec,) = artifacts.specs([file, file], [log])
    assert (spec.notes[:6], spec.notes[-5:]) == ("first\n", "\nlast")
    assert len(spec.notes) <= LONGEST_NOTES


def test_notes_lose_the_codes_of_progress_bars_too(tmp_path):
    (file := tmp_path / "a.rknn").write_text("x")
    (log := tmp_path / "log").write_text("a\x1b[?25lb\x1b]0;title\x07c\x1b(B\x1b[md")
    assert artifacts.specs([file], [log])[0].notes == "abcd"


def test_a_file_that_is_not_there_gets_the_nearest(tmp_path):
    (tmp_path / "model.rknn").touch()
    for files, notes, words in (
        ([tmp_path / "modle.rknn"], [], "model.rknn"),
        ([tmp_path / "model.rknn"], [], "is empty"),
        ([tmp_path], [], "is a folder"),
        ([], [tmp_path], "one for all"),
    ):
        with pytest.raises(InputError, match=words):
            artifacts.specs(files, notes)
