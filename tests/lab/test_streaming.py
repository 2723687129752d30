"""Inputs travel ahead of their answers, and nothing gets mixed up."""

import io

import pytest

from pytest_imxnpu._internal.agent.capture import END_OF_REQUEST, Capture

MANY = """
    def test_many(converted_model):
        random = np.random.default_rng(0)
        from PIL import Image
        pictures = [Image.open(file) for file in sorted(PICTURES.rglob("*.png"))]
        inputs = [picture.rotate(random.uniform(0, 90)) for picture in pictures * 6]
        assert assert_parity(converted_model(MODEL), inputs).metrics["inputs"] == 96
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
