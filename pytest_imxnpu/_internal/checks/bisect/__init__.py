"""Find the operator at which an NPU goes wrong, and pack the evidence for its vendor."""
