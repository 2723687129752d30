"""Pictures as tensors."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ..errors import InputError
from ..graph.model import Tensor

SUFFIXES = (".bmp", ".jpeg", ".jpg", ".png")


@dataclass(frozen=True)
class Images:
    path: str | os.PathLike[str]


def read_image(path: Path, tensor: Tensor) -> np.ndarray[Any, Any]:
    if len(tensor.shape) != 4 or tensor.shape[3] not in (1, 3):
        raise InputError(f"{path}: a picture does not fit the model's input, {tensor}.")
    _, height, width, channels = tensor.shape
    try:
        with Image.open(path) as image:
            resized = image.convert("RGB" if channels == 3 else "L").resize((width, height), Image.Resampling.BILINEAR)
    except OSError as error:
        raise InputError(f"{path}: cannot read the picture: {error}.") from None
    return from_pixels(np.asarray(resized).reshape(tensor.shape), tensor)


def from_pixels(pixels: np.ndarray[Any, Any], tensor: Tensor) -> np.ndarray[Any, Any]:
    if tensor.dtype.kind == "f":
        return np.asarray(pixels / 255, tensor.dtype)
    return (pixels.astype(np.int16) - (128 if tensor.type == "int8" else 0)).astype(tensor.dtype)
