"""LiteRT's schema of `.tflite` files."""

import warnings

with warnings.catch_warnings():
    # Under `filterwarnings = error` this would fail every test. pip picks a LiteRT that suits the Python anyway.
    warnings.filterwarnings("ignore", "ai-edge-litert support for Python", FutureWarning)
    from ai_edge_litert import schema_py_generated as schema

__all__ = ["schema"]
