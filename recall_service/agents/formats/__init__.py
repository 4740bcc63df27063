"""Splicing one entry into or out of a config's text, so that every other byte stays as the person wrote it.

Each format has `load(text)`, `insert(text, parent, key, value)` and `delete(text, keys)`. A parent exists or is null,
and a key of None appends to a list.
"""

Keys = tuple[str | int, ...]
"""The way from a document's root to a value."""
