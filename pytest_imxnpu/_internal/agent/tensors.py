"""Arrays in frames."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .wire import Frame, Header


def pack(header: Header, arrays: Sequence[np.ndarray[Any, Any]]) -> Frame:
    layout = [[array.dtype.str, list(array.shape)] for array in arrays]
    return Frame({**header, "arrays": layout}, b"".join(array.tobytes() for array in arrays))


def unpack(frame: Frame) -> list[np.ndarray[Any, Any]]:
    arrays, offset = [], 0
    for dtype, shape in frame.header["arrays"]:
        array = np.frombuffer(frame.payload, dtype, math.prod(shape), offset)
        arrays.append(array.reshape(shape).copy())
        offset += array.nbytes
    return arrays
