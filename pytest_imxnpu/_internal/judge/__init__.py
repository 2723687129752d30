"""The CPU reference, and verdicts on outputs."""
