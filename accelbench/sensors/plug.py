"""A smart plug, or anything else that gives its watts as JSON over HTTP."""

from __future__ import annotations

import base64
import http.client
import json
from typing import Any
from urllib.parse import unquote, urlsplit

from msgspec.structs import replace

from accelbench.errors import one_line
from accelbench.job import PowerSettings
from accelbench.measure.power_source import PLUG_CHANNEL, meter_channel
from accelbench.sensors.base import UNTOLD_REFRESH_S, Polled, Sensor, SensorError, plausible
from accelbench.sensors.meter_lines import WATTS_PER

_PERIOD_S = 0.25
_TIMEOUT_S = 2.0
_LARGEST_ANSWER = 2**16
# Shelly from its second generation, Tasmota, and the first Shellys.
_PATHS = ("/rpc/Shelly.GetStatus", "/cm?cmnd=Status%2010", "/meter/0")
_FIELDS = ("apower", "switch:0.apower", "pm1:0.apower", "StatusSNS.ENERGY.Power", "power")


def discover(settings: PowerSettings) -> list[Sensor]:
    channel = meter_channel(PLUG_CHANNEL, settings)
    channel = replace(channel, refresh_s=channel.refresh_s or UNTOLD_REFRESH_S)
    return [Polled(channel, _Plug(settings).watts, _PERIOD_S)]


class _WrongPathError(SensorError):
    pass


class _Plug:
    """It asks only the address given: no proxy is used, and no redirect is followed."""

    def __init__(self, settings: PowerSettings) -> None:
        url = self._url = urlsplit(settings.url or "")
        self._field, self._unit = settings.field, settings.unit
        self._name = f"the plug at {url.hostname}"  # The rest may hold a password.
        own = f"{url.path or '/'}{'?' * bool(url.query)}{url.query}".replace(" ", "%20")
        self._paths = [own] if own != "/" or self._field else list(_PATHS)
        self._headers = {}
        if url.username is not None:
            secret = f"{unquote(url.username)}:{unquote(url.password or '')}".encode()
            self._headers["Authorization"] = f"Basic {base64.b64encode(secret).decode()}"

    def watts(self) -> float:
        for path in self._paths:
            try:
                watts = self._pick(self._get(path)) * WATTS_PER[self._unit]
            except _WrongPathError:
                if len(self._paths) == 1:
                    raise
                continue
            self._paths = [path]
            if plausible(watts, "W", self._name) <= 0:
                raise SensorError(f"{self._name} reads 0 W; check that it feeds this device")
            return watts
        raise SensorError(
            f"{self._name} answers as neither Shelly nor Tasmota; "
            "give the whole address in power.url, and power.field"
        )

    def _get(self, path: str) -> Any:
        secure = self._url.scheme == "https"
        kind = http.client.HTTPSConnection if secure else http.client.HTTPConnection
        connection = kind(self._url.hostname or "", self._url.port, timeout=_TIMEOUT_S)
        try:
            connection.request("GET", path, headers=self._headers)
            answer = connection.getresponse()
            body = answer.read(_LARGEST_ANSWER)
        except (OSError, ValueError, http.client.HTTPException) as error:
            cause = getattr(error, "strerror", None) or type(error).__name__
            raise SensorError(f"{self._name} does not answer ({cause}); check power.url") from None
        finally:
            connection.close()
        if answer.status in (401, 403) or b"Need user=" in body:
            if "digest" in answer.getheader("WWW-Authenticate", "").lower():
                remedy = "turn its password off, or read it with `curl --digest` in power.command"
            else:
                remedy = "write power.url as http://USER:PASSWORD@HOST"
            raise SensorError(f"{self._name} wants a password; {remedy}")
        if answer.status != 200:
            raise _WrongPathError(f"{self._name} answers {answer.status}; check power.url")
        try:
            return json.loads(body)
        except (ValueError, RecursionError):
            raise _WrongPathError(
                f"{self._name} does not answer in JSON; check power.url"
            ) from None

    def _pick(self, answer: Any) -> float:
        if not self._field and _follow(answer, "switch:1") is not None:
            raise self._has_outlets("switch:0.apower")
        if _follow(answer, "is_valid") is False:
            raise SensorError(f"{self._name} marks its reading as not valid; restart it")
        for field in [self._field] if self._field else _FIELDS:
            value = _follow(answer, field)
            if isinstance(value, list):
                raise self._has_outlets(f"{field}.0")
            if value is not None:
                try:
                    return float(str(value))
                except ValueError:
                    said = one_line(str(value), 40)
                    raise SensorError(
                        f"{self._name} gives {said!r} as {field}; check power.field"
                    ) from None
        raise _WrongPathError(
            f"{self._name} gives no {self._field or 'watts'}; set power.field to their place in "
            "its answer, such as meters.0.power"
        )

    def _has_outlets(self, first: str) -> SensorError:
        return SensorError(f"{self._name} has several outlets; set power.field, such as {first}")


def _follow(value: Any, field: str) -> Any:
    for key in field.split("."):
        if isinstance(value, list) and key.isdecimal() and int(key) < len(value):
            value = value[int(key)]
        else:
            value = value.get(key) if isinstance(value, dict) else None
    return value
