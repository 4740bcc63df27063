"""Dagster jobs, schedules and sensors, and the `funes` command."""
