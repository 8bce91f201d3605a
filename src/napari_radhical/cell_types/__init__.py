"""Whether each nucleus is of a tumour, an immune or a stromal cell."""
