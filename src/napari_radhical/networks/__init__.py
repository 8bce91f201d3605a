"""The torch modules, their file format and the bundled weights."""
