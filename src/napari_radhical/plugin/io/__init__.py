"""What napari's manifest names for opening and saving files, and for samples."""
