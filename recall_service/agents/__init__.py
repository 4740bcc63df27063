"""Setting agents up to use the memory, and borrowing one to answer a question."""
