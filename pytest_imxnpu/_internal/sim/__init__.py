"""The simulated runtime, which the agent's worker loads in place of a board's own."""
