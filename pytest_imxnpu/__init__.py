"""Test TFLite models on NXP i.MX NPUs: is it right, is it on the NPU, is it fast enough?"""

# pytest imports this package in every run, so each name is imported on first use.
import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .checks.accuracy import Accuracy as Accuracy
    from .checks.accuracy import assert_accuracy as assert_accuracy
    from .checks.delegation import assert_delegated as assert_delegated
    from .checks.graph_cache import GraphCache as GraphCache
    from .checks.graph_cache import assert_graph_cache as assert_graph_cache
    from .checks.latency import assert_latency as assert_latency
    from .checks.model import Model as Model
    from .checks.model import ModelFactory as ModelFactory
    from .checks.model import Run as Run
    from .checks.parity import Parity as Parity
    from .checks.parity import assert_parity as assert_parity
    from .checks.parity import compare as compare
    from .checks.shared_process import assert_shared_process as assert_shared_process
    from .checks.timing import Timing as Timing
    from .errors import BoardError as BoardError
    from .errors import CheckFailed as CheckFailed
    from .errors import ConfigError as ConfigError
    from .errors import ConversionError as ConversionError
    from .errors import ImxNpuError as ImxNpuError
    from .errors import InputError as InputError
    from .errors import ModelError as ModelError
    from .errors import RunError as RunError
    from .findings import Finding as Finding
    from .graph.placement import Placement as Placement
    from .inputs import Images as Images
    from .known_good import KNOWN_GOOD_INPUTS as KNOWN_GOOD_INPUTS
    from .known_good import KNOWN_GOOD_MODEL as KNOWN_GOOD_MODEL
    from .lab.board import Board as Board
    from .lab.delegate import Delegate as Delegate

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
        return getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)

    def __dir__() -> list[str]:
        return __all__
