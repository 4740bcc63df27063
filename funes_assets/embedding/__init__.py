"""Filling a model's vectors, and moving from one model to another."""
