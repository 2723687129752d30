"""Inputs travel ahead of their answers, and nothing gets mixed up."""

import io
import os
import subprocess
import sys
import threading

import pytest
from support.servers import agent_pythons

from pytest_imxnpu._internal.agent import wire
from pytest_imxnpu._internal.agent.capture import END_OF_REQUEST, Capture

MANY = """
    def test_many(converted_model):
        random = np.random.default_rng(0)
        from PIL import Image
        pictures = [Image.open(file) for file in sorted(PICTURES.rglob("*.png"))]
        inputs = [picture.rotate(random.uniform(0, 90)) for picture in pictures * 6]
        assert assert_parity(converted_model(MODEL), inputs).metrics["inputs"] == 96
"""

# The agent's steps when the last input of a run arrives during an inference: take it, and look whether more follows.
LOOK_AHEAD = """
import os, runpy, sys, time
wire = runpy.run_path(sys.argv[1])
incoming, host = os.pipe()
agent = wire["Wire"](*wire["descriptor_io"](incoming, os.open(os.devnull, os.O_WRONLY)))
for _ in range(2000):
    os.write(host, wire["encode"](wire["Frame"]({"do": "work"})))
    time.sleep(0.0002)
    assert agent.receive(None)
    assert agent.receive(0) is None
"""


class Trickle(io.BytesIO):
    def __init__(self, content, size):
        super().__init__(content)
        self._size = size

    def read(self, _):
        return super().read(self._size)


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_each_request_gets_its_own_output_however_the_pipe_cuts_it(size):
    outputs = ["first\n", "", "a zero \0 and \0imxnpu within", "last words\0"]
    capture = Capture(Trickle(END_OF_REQUEST.join(map(str.encode, outputs)), size), limit=100)
    assert [capture.take() for _ in outputs if capture.wait(10)] == outputs


@pytest.mark.parametrize(("fault", "codes"), [([], []), (["--npu-fault=intermittent-output"], ["output-mismatch"])])
def test_a_long_run_is_judged_as_it_streams(run_tests, fault, codes):
    result = run_tests(MANY, "--board=sim:imx8mp", *fault)
    assert result.codes == codes
    result.assert_outcomes(passed=not codes, failed=bool(codes))


@pytest.mark.parametrize(("python", "_"), agent_pythons())
def test_a_look_for_the_next_input_never_waits(python, _):
    assert subprocess.run([python or sys.executable, "-c", LOOK_AHEAD, wire.__file__], timeout=30).returncode == 0


@pytest.fixture
def unread_link():
    """An end of the wire, and a reader of its frames, which lie in a pipe until they are asked for."""
    incoming, peer_sends = os.pipe()
    peer_reads, outgoing = os.pipe()
    sender = wire.Wire(*wire.descriptor_io(incoming, outgoing), heartbeat=False)
    reader = wire.FrameReader(lambda size: os.read(peer_reads, size))
    reader.await_hello()
    assert sender.greeted.wait(10)
    yield sender, reader
    os.close(peer_reads)
    os.close(peer_sends)
    assert sender.join(10)
    os.close(incoming)
    os.close(outgoing)


def test_frames_of_any_size_keep_their_order_and_never_hold_up_their_sender(unread_link):
    sender, reader = unread_link
    frames = [wire.Frame({"number": number}, bytes(size)) for number, size in enumerate([10, 1 << 21, 1 << 21, 10, 0])]
    sending = threading.Thread(target=lambda: [sender.send(frame, room=1000) for frame in frames], daemon=True)
    sending.start()
    sending.join(10)
    assert not sending.is_alive()
    assert [reader.next() for _ in frames] == frames
