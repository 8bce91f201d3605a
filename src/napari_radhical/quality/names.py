"""What the models of stain and of quality tell apart."""

OBJECTS = ("unstained nucleus", "stained nucleus", "no nucleus")
STAIN_PATTERNS = ("he", "unstained", "nuclear", "cytoplasmic", "membranous")
STAIN_COLUMNS = ("p_nuclear_stain", "p_not_nucleus", "stain_pattern", "blur_um", "log2_size_error")
ARTEFACTS = ("", "pen", "ink", "fold", "hair", "debris", "graphics")  # The first is for none.
