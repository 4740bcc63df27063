"""From changed sources to stored blocks."""
