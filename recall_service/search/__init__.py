"""Finding passages and reading sessions."""
