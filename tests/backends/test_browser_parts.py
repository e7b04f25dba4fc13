"""The browser backend's server, messages and choices, without a browser."""

import http.client
import json
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from msgspec.structs import replace

from accelbench.backend_findings import Artifact
from accelbench.backends import registry
from accelbench.backends.base import CannotRunError, Work
from accelbench.backends.browser import describe, opening, peer, wire
from accelbench.backends.browser.server import Server
from accelbench.errors import InputError
from accelbench.job import BackendChoice

FACTS = wire.Facts(
    user_agent="Firefox", cores=8, isolated=True, has_workers=True, timer_step_ms=1, adapter=None
)


@pytest.fixture
def server(tmp_path):
    (page := tmp_path / "page.html").write_text("page")
    (model := tmp_path / "model").write_text("weights")
    with closing(Server(0, "first", {"/": page}, {"/model/0": model}, lambda _: True)) as one:
        one.start()
        yield one


def send(server, method, path, token="", body=None, **headers):
    with closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)) as link:
        link.request(method, path, body, {"X-Token": token, **headers})
        answer = link.getresponse()
        return answer.status, answer.read()


def join(server):
    return json.loads(send(server, "POST", "/join", "first")[1])


def work_in(folder, size_bytes=1):
    (model := folder / "model-0" / "model.onnx").parent.mkdir()
    with model.open("wb") as file:
        file.truncate(size_bytes)
    artifact = Artifact(path=str(model), files=[str(model)], sha256="", size_bytes=size_bytes)
    told = []
    work = Work(model=artifact, precision="fp32", feed=dict, scratch=model.parent, tell=told.append)
    return work, told


def test_only_loopback_names_are_served(server):
    assert server.socket.getsockname()[0] == "127.0.0.1"
    assert send(server, "GET", "/", Host="localhost:9") == (200, b"page")
    assert send(server, "GET", "/", Host="localhost.example")[0] == 403
    assert send(server, "POST", "/join", "first", Host="example")[0] == 403


def test_a_token_buys_one_key_and_the_model_needs_the_key(server):
    assert send(server, "POST", "/join", "wrong é")[0] == 403
    grant = join(server)
    assert send(server, "POST", "/join", "first")[0] == 403
    assert send(server, "POST", "/join", grant["next"])[0] == 425
    assert send(server, "GET", "/model/0", "first")[0] == 403
    assert send(server, "GET", "/model/0", grant["key"]) == (200, b"weights")
    assert send(server, "GET", "/model/../page.html", grant["key"])[0] == 404


def test_an_answer_is_taken_once_and_within_its_limit(server):
    key = join(server)["key"]
    with ThreadPoolExecutor() as pool:
        first = pool.submit(server.ask, [b"do"], 8)
        assert send(server, "POST", "/answer/0", key) == (200, b"do")
        assert send(server, "POST", "/answer/1", "first", b"forged")[0] == 403
        posted = pool.submit(send, server, "POST", "/answer/1", key, b"done")
        assert first.result().body == b"done"
        assert send(server, "POST", "/answer/1", key, b"again")[0] == 409
        second = pool.submit(server.ask, [b"more"], 8)
        assert posted.result() == (200, b"more")
        assert send(server, "POST", "/answer/2", key, **{"Content-Length": "9"})[0] == 413
        assert second.result() is None


def test_a_page_that_leaves_ends_the_wait(server):
    with closing(http.client.HTTPConnection("127.0.0.1", server.port)) as link:
        link.request("GET", "/stay", headers={"X-Token": join(server)["key"]})
        link.getresponse().close()
    assert server.ask([b"do"], 8) is None


@pytest.mark.parametrize(
    "message",
    [
        [b"\x01"],
        wire.pack({"heard_ms": 0}),
        wire.pack({"heard_ms": 0, "said_ms": 0, "value": "text"}),
        wire.pack({"heard_ms": 0, "said_ms": 0, "value": True}, [b"four"])[:-1],
    ],
)
def test_a_malformed_answer_skips_the_batch(message):
    with pytest.raises(CannotRunError, match="malformed"):
        wire.unpack(b"".join(message), bool)


@pytest.mark.parametrize("kind", ["float32", "object", "string"])
def test_a_tensor_must_be_what_it_says(kind):
    with pytest.raises(CannotRunError, match="malformed"):
        wire.decode([wire.Tensor(name="y", type=kind, dims=[3])], [memoryview(bytes(8))])


def test_a_connection_is_traced_to_its_program_and_its_user():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        code = f"import socket; s = socket.create_connection(('127.0.0.1', {port})); s.recv(1)"
        with subprocess.Popen([sys.executable, "-S", "-c", code]):
            link, (_, their_port) = listener.accept()
            with link, pytest.MonkeyPatch.context() as patch:
                connection = peer.Connection(their_port, port)
                assert peer.program(connection).startswith("python")
                assert not peer.is_another_users(connection)
                patch.setattr(os, "geteuid", lambda: os.getuid() + 1)
                assert peer.is_another_users(connection)


@pytest.mark.parametrize(
    ("holder", "user_agent", "is_here"),
    [
        ("firefox-esr", "X11; Linux", True),
        ("sshd", "X11; Linux", False),
        ("adb", "X11; Linux", False),
        ("chrome", "Linux; Android 14", False),
        (None, "X11; Linux", False),
    ],
)
def test_only_a_browser_that_holds_the_connection_is_here(holder, user_agent, is_here):
    assert peer.is_local_browser(holder, user_agent) == is_here


@pytest.mark.parametrize(("cores", "threads"), [(1, 1), (2, 1), (5, 3), (8, 4), (64, 16)])
def test_auto_is_a_share_of_the_cores(cores, threads):
    choice, facts = registry.choose("browser", {}, 2), replace(FACTS, cores=cores)
    assert describe.threads_for(choice, facts) == threads
    assert describe.threads_for(choice, replace(facts, isolated=False)) == 1


@pytest.mark.parametrize(("options", "threads"), [({}, 3), ({"threads": "auto"}, 4)])
def test_the_option_outranks_the_threads_flag(options, threads):
    choice = replace(registry.choose("browser", options, 3), threads_given=True)
    assert describe.threads_for(choice, FACTS) == threads


def test_a_client_cannot_ask_to_open_the_page_itself():
    options = {"threads": "2", "proxy": "0", "open": "manual"}
    asked = BackendChoice(name="", device="", options=options, threads=1, from_client=[*options])
    with pytest.raises(InputError, match="A client cannot set the option open"):
        registry.choose_all("browser", asked)


def test_a_model_beyond_the_address_space_is_skipped_before_any_browser_starts(tmp_path):
    work, _ = work_in(tmp_path, 5 * 2**30)
    with pytest.raises(CannotRunError, match=r"5\.0 GB") as raised:
        registry.open_backend(registry.choose("browser", {}, 1)).load(work)
    assert raised.value.reason.kind == "oom"


def test_a_job_waits_for_an_absent_user_once(tmp_path, monkeypatch):
    monkeypatch.setattr(opening, "_TO_OPEN_S", 0)
    work, told = work_in(tmp_path)
    with pytest.raises(CannotRunError, match="nobody opened"):
        opening.manual(tmp_path, work)
    monkeypatch.undo()
    with pytest.raises(CannotRunError, match="nobody opened"):
        opening.manual(tmp_path, work)
    assert len(told) == 1
