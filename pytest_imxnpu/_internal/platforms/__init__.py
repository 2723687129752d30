"""SoC, delegate and BSP facts, as data."""
