"""Scoring rules as pure functions on counts. Nothing here imports the rest of the package."""
