"""The memory on disk: schema, chunking, and the one writer with its lock."""
