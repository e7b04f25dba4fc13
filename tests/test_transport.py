import tempfile
import time

import anyio
import pytest
import zmq

from accelbench.messages import Step
from accelbench.services.supervisor.links import AsyncLink
from accelbench.transport import Link


@pytest.fixture
def endpoint():
    with tempfile.TemporaryDirectory() as folder:
        yield f"ipc://{folder}/link"


@pytest.mark.asyncio
async def test_messages_are_numbered_timed_and_survive_cancelled_waits(endpoint):
    bound, peer = AsyncLink(zmq.DEALER, endpoint), Link.connect(zmq.DEALER, endpoint)
    began_ns, received = time.monotonic_ns(), []
    with anyio.fail_after(30):
        for number in range(300):
            peer.send(Step(name=str(number)))
            while len(received) <= number:
                with anyio.move_on_after(0.0002):
                    received.append(await bound.receive())
    peer.close(0)
    bound.close(0)
    assert [(message.seq, message.name) for message in received] == [
        (n + 1, str(n)) for n in range(300)
    ]
    assert began_ns < received[0].sent_ns < received[-1].sent_ns < time.monotonic_ns()


def test_sending_to_nobody_never_blocks_and_leaves_a_gap_that_shows(endpoint):
    sender = Link.connect(zmq.PUSH, endpoint)
    for _ in range(1500):
        sender.send(Step(name="queued or lost"))
    receiver = Link.bind(zmq.PULL, endpoint)
    queued = list(iter(lambda: receiver.receive(1), None))
    sender.send(Step(name="after"))
    assert receiver.receive(5).seq == 1501 > queued[-1].seq + 1
    sender.close(0)
    receiver.close(0)
