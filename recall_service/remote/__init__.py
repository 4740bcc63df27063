"""Remotes: what one holds, how it is reached, and folding it into a memory. Writing to one is `funes_assets`' job."""
