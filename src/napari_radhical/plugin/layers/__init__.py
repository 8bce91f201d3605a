"""Converts slides, results and outlines to and from napari's layers."""
