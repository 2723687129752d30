"""Each size limit of the manual is refused by name, without reading the file."""

import numpy as np
import pytest
from parity.tiny_models import Builder

from pytest_imxnpu import InputError, compare


@pytest.mark.parametrize(
    ("command", "limit_bytes", "words"),
    [
        (["inspect"], 2 << 30, "2 GiB"),
        (["explain"], 64 << 20, "64 MiB"),
        (["report"], 512 << 20, "512 MiB"),
        (["doctor", "evk", "--npu-boards"], 1 << 20, "1 MiB"),
    ],
    ids=["model", "log", "record", "inventory"],
)
def test_a_file_one_byte_too_large(imxnpu, command, limit_bytes, words):
    with open("large", "wb") as file:
        file.truncate(limit_bytes + 1)
    result = imxnpu(*command, "large")
    assert result.ret == 2
    assert f"larger than the limit of {words}" in result.stderr.str()


@pytest.mark.parametrize(("rows", "status"), [(1 << 13, 0), (1 + (1 << 13), 2)])
def test_outputs_that_no_frame_could_carry(imxnpu, tmp_path, rows, status):
    build = Builder()
    source = build.input([1, 1])
    model = build.save(tmp_path / "wide.tflite", *(build.op("TILE", [source], [rows, 1 << 13]) for _ in range(2)))
    result = imxnpu("inspect", model)
    assert result.ret == status
    assert ("its outputs, float32[8193, 8192]" in result.stderr.str()) == bool(status)


def test_an_input_that_no_frame_could_carry(tmp_path):
    build = Builder()
    model = build.save(tmp_path / "open.tflite", build.op("RELU", [build.input([1, -1])], [1, -1]))
    with pytest.raises(InputError, match="limit of 512 MiB"):
        compare(model, np.broadcast_to(np.float32(0), (1, 1 + (1 << 27))), [[np.zeros(1)]])
