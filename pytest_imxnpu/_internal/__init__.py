"""Private: any release may change what is in here. `pytest_imxnpu` exports the public names."""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder


class _PlainImports:
    """pytest rewrites the asserts in every module of a plugin. Where it cannot cache that, it costs a second a run."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, path) if name.startswith(f"{__name__}.") else None


sys.meta_path.insert(0, _PlainImports)
