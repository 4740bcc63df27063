"""The last check on text before it leaves this host. What could not be scanned is never taken as clean."""
