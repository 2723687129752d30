"""Long work shows on a terminal, and nowhere else."""

import os
import pty
import re
import subprocess
import sys

import pytest

from pytest_imxnpu import KNOWN_GOOD_MODEL

NOTE = re.compile(r"\x1b7\x1b\[\?7l(.*?)\x1b\[K\x1b\[\?7h\x1b8")
SLOW_PARITY = """
from pytest_imxnpu import KNOWN_GOOD_INPUTS, KNOWN_GOOD_MODEL, assert_parity

def test_it(converted_model):
    assert_parity(converted_model(KNOWN_GOOD_MODEL), KNOWN_GOOD_INPUTS)
"""


def on_a_terminal(*command, **env):
    screen, terminal = pty.openpty()
    env = {**os.environ, "TERM": "xterm", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", **env}
    with subprocess.Popen(command, stdout=terminal, stderr=terminal, env=env), open(screen, "rb", 0) as reader:
        os.close(terminal)
        text = b""
        while True:
            try:
                chunk = reader.read(4096)
            except OSError:  # How Linux says that the other end is closed.
                chunk = b""
            if not chunk:
                return text.decode()
            text += chunk


@pytest.mark.parametrize("ci", ["", "true"])
def test_a_long_check_counts_its_inputs_and_leaves_no_trace(pytester, inventory, ci):
    inventory(slow={"platform": "imx8mp", "sim": {"latency_ms": 130, "realtime": True}})
    pytester.makepyfile(SLOW_PARITY)
    text = on_a_terminal(sys.executable, "-m", "pytest", "-p", "imxnpu", "--board=slow", CI=ci)
    assert "1 passed" in text
    notes = NOTE.findall(text)
    if ci:
        assert notes == []
    else:
        assert any(
            re.search(r"\d+ s, comparing shapes_int8.tflite with the CPU: input \d+ of 16", note) for note in notes
        )
        assert notes[-1] == ""


def test_a_long_first_inference_says_so(pytester, inventory):
    inventory(slow={"platform": "imx8mp", "sim": {"latency_ms": 2000, "realtime": True}})
    pytester.makepyfile("""
        from pytest_imxnpu import KNOWN_GOOD_INPUTS, KNOWN_GOOD_MODEL

        def test_it(converted_model):
            converted_model(KNOWN_GOOD_MODEL).run(KNOWN_GOOD_INPUTS / "circle/00.png")
    """)
    text = on_a_terminal(sys.executable, "-m", "pytest", "-p", "imxnpu", "--board=slow")
    assert any("first inference" in note for note in NOTE.findall(text))


def test_a_slow_converter_is_named(pytester):
    sleeper = [sys.executable, "-c", "import time; time.sleep(1.6)", "{source}", "{output}"]
    pytester.makefile(".yaml", boards=f"converters: {{commands: [{{platform: imx95, command: {sleeper}}}]}}")
    command = [os.path.join(os.path.dirname(sys.executable), "imxnpu"), "convert", KNOWN_GOOD_MODEL, "--for=imx95"]
    assert any("converting shapes_int8.tflite with" in note for note in NOTE.findall(on_a_terminal(*command)))
