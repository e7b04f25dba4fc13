import stat

import pytest

from accelbench import endpoints
from accelbench.errors import InputError
from accelbench.keys import Keyring

KEY = "0a" * 32


def test_a_secret_is_private_and_made_once(tmp_path):
    assert Keyring(tmp_path).board_keys() == Keyring(tmp_path).board_keys()
    assert Keyring(tmp_path).board_keys() != Keyring(tmp_path).client_keys()
    modes = {stat.S_IMODE(path.stat().st_mode) for path in (tmp_path / "keys").iterdir()}
    assert modes == {0o600}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_allow_list_edited_by_hand_is_read(tmp_path, encoding):
    keyring = Keyring(tmp_path)
    keyring.allowed_file.parent.mkdir()
    keyring.allowed_file.write_bytes(
        f"# lab\r\n\r\n  {KEY.upper()}\tZoë's laptop\r\n".encode(encoding)
    )
    assert keyring.allowed() == {bytes.fromhex(KEY): "Zoë's laptop"}


def test_a_bad_line_is_named_and_a_name_cannot_add_one(tmp_path):
    keyring = Keyring(tmp_path)
    keyring.allow(bytes.fromhex(KEY), f"me\n{'0b' * 32}")
    assert len(keyring.allowed()) == 1
    keyring.allowed_file.write_text(f"{KEY}\n{KEY[1:]}\n")
    with pytest.raises(InputError, match="Line 2"):
        keyring.allowed()


@pytest.mark.parametrize(
    ("written", "tidy"),
    [
        (" TCP://Pi.local ", "tcp://pi.local:7373"),
        ("tcp://*:80/", "tcp://*:80"),
        ("tcp://[::1]:9", "tcp://[::1]:9"),
        ("ipc:///run/A.sock", "ipc:///run/A.sock"),
    ],
)
def test_an_endpoint_is_the_same_however_it_is_written(written, tidy):
    assert endpoints.tidy(written) == tidy


@pytest.mark.parametrize(
    "written", ["pi:7373", "tcp://pi:0", "tcp://pi:70000", "udp://pi:1", "ipc://"]
)
def test_other_endpoints_are_refused(written):
    with pytest.raises(InputError, match="tcp://HOST:PORT"):
        endpoints.tidy(written)
