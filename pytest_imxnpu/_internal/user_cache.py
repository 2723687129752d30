"""Where the host keeps what it can compute again."""

import os
from pathlib import Path


def cache_folder(name: str) -> Path:
    """The path of one part of the cache. It may not exist yet."""
    if not (root := os.environ.get("IMXNPU_CACHE")):
        import platformdirs  # Slow to import, as pytest rewrites it.

        root = platformdirs.user_cache_dir("pytest-imxnpu", appauthor=False)
    return Path(root).expanduser().absolute() / name
