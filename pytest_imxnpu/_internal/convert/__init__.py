"""Converters: from a source model to the file that a board's NPU needs."""
