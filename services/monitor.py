"""Reads the sensors and sends their samples to the aggregator."""

from __future__ import annotations

import time

import zmq

from accelbench.messages import LookAgain, Message, Samples, Sensors, StartMonitor, Watch
from accelbench.sensors.sampler import Sampler
from accelbench.transport import Link

from .child import serve

SEND_PERIOD_S = 0.5


def work(supervisor: Link, task: Message) -> None:
    """Runs until it is killed. A meter's guard then sees its pipe close, and ends the meter."""
    assert isinstance(task, StartMonitor)
    aggregator = Link.connect(zmq.PUSH, task.aggregator)
    sampler = Sampler(task.power, task.chamber_command)
    supervisor.send(Sensors(channels=sampler.channels, absent=sampler.absent))
    while True:
        # Just after the sensors' own beat, so that their newest readings go at once.
        message = supervisor.receive(SEND_PERIOD_S - time.monotonic() % SEND_PERIOD_S + 0.005)
        if isinstance(message, Watch):
            sampler.watched.pid = message.pid
        elif isinstance(message, LookAgain):
            sampler.look_again()
            supervisor.send(Sensors(channels=sampler.channels, absent=sampler.absent))
        aggregator.send(Samples(readings=sampler.drain()))


if __name__ == "__main__":
    serve(work)
