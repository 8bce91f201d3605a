"""One report model, rendered for the panel and for files."""
