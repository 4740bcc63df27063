"""Counting and checking the memory, and repairing it."""
