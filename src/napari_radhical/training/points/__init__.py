"""What the training of all point models shares."""
