"""Reading notes, which are stored as blocks so that they are searched, gated, shared and forgotten like any other."""
