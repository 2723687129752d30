"""The costliest mistake on the i.MX 95: a model converted for one BSP, on a board with another.

Nothing crashes. The model runs five times faster than it should and returns garbage, so a test that
only reads a stopwatch passes. No fault is injected here: the simulated board reads the file, as a real one does.

    pytest examples/test_mismatched_converter.py --board sim:imx95@6.12.20 -s
"""

import pytest

from pytest_imxnpu import KNOWN_GOOD_INPUTS, KNOWN_GOOD_MODEL, CheckFailed, assert_latency
from pytest_imxnpu._internal.cli import main as imxnpu


@pytest.fixture
def converted_for_6_12_34(board, tmp_path):
    if not board.simulated:
        pytest.skip("a real board refuses the simulator's files")
    file = tmp_path / "shapes_for_6.12.34.tflite"
    assert imxnpu(["convert", str(KNOWN_GOOD_MODEL), "--for", "sim:imx95@6.12.34", "-o", str(file)]) == 0
    return file


@pytest.mark.platform("imx95")
@pytest.mark.bsp("6.12.20")
def test_too_good_to_be_true(converted_model, converted_for_6_12_34):
    right = converted_model(KNOWN_GOOD_MODEL)
    wrong = converted_model(KNOWN_GOOD_MODEL, converted=converted_for_6_12_34)

    right_ms, wrong_ms = right.benchmark().median_ms, wrong.benchmark().median_ms
    print(f"\nestimated: {right_ms:.3f} ms with the board's own converter, {wrong_ms:.3f} ms with the other")
    assert wrong_ms < right_ms / 2

    for model in (right, wrong):
        print("classes:", *(outputs[0].argmax() for outputs in model.run(KNOWN_GOOD_INPUTS).outputs))

    # The budget is met with ease, and the assertion fails all the same.
    with pytest.raises(CheckFailed, match="microcode-mismatch") as failure:
        assert_latency(wrong, KNOWN_GOOD_INPUTS, p95_ms=2)
    print(failure.value)
