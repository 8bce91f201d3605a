"""The shapes of nuclei, as runs of pixels and as polygons."""
