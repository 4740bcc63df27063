"""The `funes` entry point and the commands that write. The hook imports this, so it stays empty."""
