"""A place for VX's compiled graph. The delegate loads whatever file it is given, whichever model made it."""

import contextlib
import hashlib
import json
from dataclasses import replace
from typing import Any

from .client import AgentClient, Refused
from .loaded import LoadRequest

_OPTIONS = ("allowed_cache_mode", "cache_file_path")
_DRIVER_VARIABLES = ("VIV_VX_ENABLE_CACHE_GRAPH_BINARY", "VIV_VX_CACHE_BINARY_GRAPH_DIR")
_STACK = ("soc", "kernel", "runtime", "runtime_version", "delegate", "delegate_sha256", "driver_sha256")


def switched_off(request: LoadRequest) -> LoadRequest:
    """With neither the delegate's cache nor the driver's."""
    options = {name: value for name, value in request.options.items() if name not in _OPTIONS}
    return replace(request, options=options, env={**request.env, **dict.fromkeys(_DRIVER_VARIABLES)})


def with_own_file(client: AgentClient, request: LoadRequest, stack: dict[str, Any]) -> LoadRequest:
    """Where the cache is on and no file is named, name one after all that shapes the graph.

    It lies among the cached models, under their size limit.
    """
    if request.options.get("allowed_cache_mode") not in ("true", "1") or request.options.get("cache_file_path"):
        return request
    shaping = [request.file.sha256, switched_off(request).options, request.env, [stack.get(name) for name in _STACK]]
    key = hashlib.sha256(json.dumps(shaping, sort_keys=True).encode()).hexdigest()
    file, keep = request.file, [key, request.file.sha256, request.source.sha256]
    client.store_model(file.content, file.sha256, name=file.name, keep=keep)  # It explains an unusable folder.
    place = client.call("find_model", "making room for a cached graph", sha256=key, size=len(file.content), keep=keep)
    path = place.header["path"]
    if not exists(client, path):  # A process that never got to compile may have left it empty.
        forget(client, path)
    return replace(request, options={**request.options, "cache_file_path": path})


def exists(client: AgentClient, path: str) -> bool:
    try:
        return bool(client.call("read", "looking for a cached graph", path=path, offset=0, size=1).payload)
    except Refused:
        return False


def forget(client: AgentClient, path: str) -> None:
    with contextlib.suppress(Refused):
        client.call("remove", "removing a cached graph", path=path)
