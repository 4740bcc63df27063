"""The parts of writing to a remote. `funes_assets.publish` puts them together."""
