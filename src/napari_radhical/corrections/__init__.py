"""People's changes to the model's nuclei. They are kept by position, so they outlive any rerun."""
