"""Boards: the inventory that lists them, the links that reach them, and work on them."""
