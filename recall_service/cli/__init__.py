"""The commands that a read-only host has, a file to a group."""
