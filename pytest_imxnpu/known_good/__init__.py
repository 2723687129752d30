"""A small int8 CNN that every supported NPU should run correctly, and pictures for it.

`examples/train_shapes.py` makes both. The pictures are sorted into one folder per class.
"""

from pathlib import Path

KNOWN_GOOD_MODEL = Path(__file__).with_name("shapes_int8.tflite")
KNOWN_GOOD_INPUTS = Path(__file__).with_name("pictures")
