"""Training and judging the model of cell types."""
