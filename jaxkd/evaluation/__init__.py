"""Scores, and the files that show them."""
