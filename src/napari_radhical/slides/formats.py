"""Which files are slides, and how they are named. Light, because napari loads it to probe files."""

from pathlib import Path

TIFF_SUFFIXES = (".svs", ".tif", ".tiff", ".btf")
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg")
SLIDE_SUFFIXES = TIFF_SUFFIXES + PICTURE_SUFFIXES


def is_slide_file(path: Path) -> bool:
    return path.suffix.lower() in SLIDE_SUFFIXES


def images_in(folder: Path) -> list[Path]:
    """Without hidden files, such as the `._name.jpg` that macOS leaves beside each image."""
    visible = (path for path in folder.iterdir() if not path.name.startswith("."))
    return sorted(path for path in visible if path.is_file() and is_slide_file(path))


def name_without_suffixes(path: Path) -> str:
    """`case 1.2.ome.tif` is `case 1.2`: only a format's suffixes come off."""
    if not is_slide_file(path):
        return path.name
    stem = Path(path.stem)
    return stem.stem if stem.suffix.lower() == ".ome" else path.stem
