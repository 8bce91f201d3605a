"""The cell types, and the columns in which a model reports on them."""

CELL_TYPES = ("tumour", "immune", "stroma")
TUMOUR = CELL_TYPES.index("tumour")
FEATURE_COUNT = 16
PROBABILITY_COLUMNS = tuple(f"p_{name}" for name in CELL_TYPES)
FEATURE_COLUMNS = tuple(f"feature_{index}" for index in range(FEATURE_COUNT))
