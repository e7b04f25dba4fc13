import pytest

from accelbench.job import PowerSettings
from accelbench.sensors import plug
from accelbench.sensors.base import SensorError

from support.plug import TASMOTA_PATH, serving, tasmota

SWITCH = "/rpc/Switch.GetStatus?id=0"


def read(url, **settings):
    (sensor,) = plug.discover(PowerSettings(url=url, **settings))
    return sensor.read()


@pytest.mark.parametrize(
    ("answers", "path", "settings"),
    [
        ({SWITCH: {"apower": 7.4, "aenergy": {"total": 812.3}}}, SWITCH, {}),
        ({"/rpc/Shelly.GetStatus": {"pm1:0": {"apower": 7.4}}}, "", {}),
        ({TASMOTA_PATH: tasmota(7.4)}, "/", {}),
        (
            {TASMOTA_PATH: tasmota([1, 7.4])},
            "/cm?cmnd=Status 10",
            {"field": "StatusSNS.ENERGY.Power.1"},
        ),
        ({"/meter/0": {"power": 7.4, "is_valid": True}}, "", {}),
        ({"/": {"m": [{"p": "7400"}]}}, "", {"field": "m.0.p", "unit": "mW"}),
    ],
)
def test_each_make_is_read(answers, path, settings):
    with serving(answers) as host:
        assert read(f"http://{host}{path}", **settings) == pytest.approx(7.4)


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (tasmota(0), "0 W"),
        (tasmota([5, 7]), "several outlets"),
        ({"switch:0": {"apower": 5}, "switch:1": {"apower": 7}}, "several outlets"),
        (tasmota(True), "power.field"),
        (b'{"apower": NaN}', "cannot be right"),
        ({"power": 7, "is_valid": False}, "not valid"),
        ({"uptime": 7}, "gives no watts"),
        (b"<html>", "not answer in JSON"),
        (None, "404"),
        ({"WARNING": "Need user=<username>&password=<password>"}, "wants a password"),
    ],
)
def test_an_answer_with_no_sound_watts_says_why(answer, words):
    with serving({"/x": answer}) as host, pytest.raises(SensorError, match=words):
        read(f"http://{host}/x")


def test_a_password_is_sent_and_never_shown():
    with serving({TASMOTA_PATH: tasmota(7)}, "Basic YWRtaW46cEBzcw==") as host:
        assert read(f"http://admin:p%40ss@{host}") == 7
        with pytest.raises(SensorError, match="wants a password") as wrong:
            read(f"http://admin:hunter2@{host}")
    with pytest.raises(SensorError, match="does not answer") as gone:
        read(f"http://{host}/cm?password=hunter2")
    assert "hunter2" not in f"{wrong.value}{gone.value}"
