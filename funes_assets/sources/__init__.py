"""Readers: each turns one agent's history into turns and blocks. `registry` is the way in."""
