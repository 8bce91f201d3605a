"""Parts that panels are built from."""
