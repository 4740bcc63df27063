"""Recall: finding and ranking passages."""
