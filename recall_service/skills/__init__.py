"""Shared skills: their frozen form, and listing and installing them. Publishing is in `funes_assets`."""
