"""A closed link must not touch the next one, which the system gives the same descriptor numbers."""

import contextlib
import os
import signal
import threading
import time

import pytest

from pytest_imxnpu._internal.lab.link import ProcessLink


@pytest.fixture
def restart():
    """Makes a thread start its blocked call again, as one does that was held up just before the call."""
    earlier = signal.signal(signal.SIGUSR1, lambda *_: None)
    yield lambda thread: signal.pthread_kill(thread.ident, signal.SIGUSR1)
    signal.signal(signal.SIGUSR1, earlier)


@pytest.fixture
def stuck():
    """A link whose pipes outlive its command, and that neither reads nor writes them."""
    link = ProcessLink(["sh", "-c", "exec 3<&0; sleep 60 <&3 & echo $!"])
    holder = int(link.read(100))
    yield link
    os.kill(holder, signal.SIGKILL)


def flood(link):
    while True:
        link.write(memoryview(b"x" * 1000))


@pytest.mark.parametrize("call", [lambda link: link.read(100), flood], ids=["read", "write"])
def test_a_late_call_on_a_closed_link_leaves_the_next_link_alone(stuck, restart, call):
    over = threading.Event()

    def late_call():
        with contextlib.suppress(OSError, ValueError):
            call(stuck)
        over.wait()  # A thread that has ended must get no signal.

    thread = threading.Thread(target=late_call, daemon=True)
    thread.start()
    time.sleep(0.2)
    stuck.close(0)
    following = ProcessLink(["sh", "-c", "echo hello; cat"])
    try:
        restart(thread)
        time.sleep(0.2)
        following.write(memoryview(b"end\n"))
        heard = b""
        while not heard.endswith(b"end\n"):
            heard += following.read(100)
        assert heard == b"hello\nend\n"
    finally:
        over.set()
        following.close(1)
