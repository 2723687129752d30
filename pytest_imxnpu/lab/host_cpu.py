"""The host's own CPU behind the same agent, so that no model can crash or hang pytest itself."""

from .client import AgentClient
from .inventory import BoardEntry

HOST_RUNTIME = "ai_edge_litert"


def connect_host() -> AgentClient:
    return AgentClient("this host", BoardEntry(local=True), private=True)
