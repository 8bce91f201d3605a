"""What the models of stain and of quality tell apart."""

OBJECTS = ("unstained nucleus", "stained nucleus", "no nucleus")
STAIN_PATTERNS = ("he", "unstained", "nuclear", "cytoplasmic", "membranous")
ARTEFACTS = ("", "pen", "ink", "fold", "hair", "debris", "graphics")  # The first is for none.
