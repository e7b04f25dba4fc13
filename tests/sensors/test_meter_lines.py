import pytest

from accelbench.sensors.base import SensorError
from accelbench.sensors.meter_lines import parse_watts


@pytest.mark.parametrize(
    "line",
    [
        "5.25",
        " 5.25\r",
        "\ufeff5.25",
        "5,25",
        "5.25 W",
        "5250 mW",
        "525e-2",
        '"5.25"',
        "\x1b[0;39m5.25\x1b[0m",
    ],
)
def test_a_reading_as_tools_print_it(line):
    assert parse_watts(line) == pytest.approx(5.25)


def test_a_blank_line_is_nothing():
    assert parse_watts("  ") is None


@pytest.mark.parametrize(
    "line",
    [
        "watts",
        "nan",
        "inf",
        "null",
        "0",
        "0.000",
        "-3",
        "1e99",
        "5.1 V",
        "5.1 0.8",
        "1,234",
        "1767000000,5",
        "5_0",
    ],
)
def test_what_is_not_one_plausible_reading_is_quoted_back(line):
    with pytest.raises(SensorError, match=line):
        parse_watts(line)
