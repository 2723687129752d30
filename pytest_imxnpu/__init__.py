"""Test TFLite models on NXP i.MX NPUs: is it right, is it on the NPU, is it fast enough?"""

# pytest imports this package in every run, so each name is imported on first use.
import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._internal.checks.accuracy import Accuracy as Accuracy
    from ._internal.checks.accuracy import assert_accuracy as assert_accuracy
    from ._internal.checks.delegation import assert_delegated as assert_delegated
    from ._internal.checks.graph_cache import GraphCache as GraphCache
    from ._internal.checks.graph_cache import assert_graph_cache as assert_graph_cache
    from ._internal.checks.latency import assert_latency as assert_latency
    from ._internal.checks.model import Model as Model
    from ._internal.checks.model import ModelFactory as ModelFactory
    from ._internal.checks.model import Run as Run
    from ._internal.checks.parity import Parity as Parity
    from ._internal.checks.parity import assert_parity as assert_parity
    from ._internal.checks.parity import compare as compare
    from ._internal.checks.shared_process import assert_shared_process as assert_shared_process
    from ._internal.checks.timing import Timing as Timing
    from ._internal.errors import BoardError as BoardError
    from ._internal.errors import CheckFailed as CheckFailed
    from ._internal.errors import ConfigError as ConfigError
    from ._internal.errors import ConversionError as ConversionError
    from ._internal.errors import ImxNpuError as ImxNpuError
    from ._internal.errors import InputError as InputError
    from ._internal.errors import ModelError as ModelError
    from ._internal.errors import RunError as RunError
    from ._internal.findings import Finding as Finding
    from ._internal.graph.placement import Placement as Placement
    from ._internal.inputs import Images as Images
    from ._internal.known_good import KNOWN_GOOD_INPUTS as KNOWN_GOOD_INPUTS
    from ._internal.known_good import KNOWN_GOOD_MODEL as KNOWN_GOOD_MODEL
    from ._internal.lab.board import Board as Board
    from ._internal.lab.delegate import Delegate as Delegate

_EXPORTS = {
    "checks.accuracy": "Accuracy assert_accuracy",
    "checks.delegation": "assert_delegated",
    "checks.graph_cache": "GraphCache assert_graph_cache",
    "checks.latency": "assert_latency",
    "checks.model": "Model ModelFactory Run",
    "checks.parity": "Parity assert_parity compare",
    "checks.shared_process": "assert_shared_process",
    "checks.timing": "Timing",
    "errors": "BoardError CheckFailed ConfigError ConversionError ImxNpuError InputError ModelError RunError",
    "findings": "Finding",
    "graph.placement": "Placement",
    "inputs": "Images",
    "known_good": "KNOWN_GOOD_INPUTS KNOWN_GOOD_MODEL",
    "lab.board": "Board",
    "lab.delegate": "Delegate",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}

if not TYPE_CHECKING:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"._internal.{_HOMES[name]}", __name__), name)

    def __dir__() -> list[str]:
        return __all__
