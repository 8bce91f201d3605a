"""Data sets, augmentation, the training loop, metrics and the threshold search."""
