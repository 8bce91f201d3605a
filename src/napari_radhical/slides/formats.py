"""Which paths are slides, and how they are named. Light, because napari loads it to probe files."""

from contextlib import suppress
from pathlib import Path

from napari_radhical.text import as_unicode

TIFF_SUFFIXES = (".svs", ".tif", ".tiff", ".btf", ".ndpi", ".scn", ".bif")
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp")
OPENSLIDE_SUFFIXES = (".mrxs", ".dcm")
SLIDE_SUFFIXES = (*TIFF_SUFFIXES, *PICTURE_SUFFIXES, *OPENSLIDE_SUFFIXES, ".zarr")
ANNOTATION_SUFFIXES = (".geojson", ".json", ".xml")
ZARR_METADATA = ("zarr.json", ".zattrs")
_DICOM_MAGIC_AT = 128


def as_named(path: str | Path) -> Path:
    """A file dialog cannot pick a folder, so an OME-Zarr's metadata file stands for it."""
    return Path(path).parent if Path(path).name in ZARR_METADATA else Path(path)


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in ZARR_METADATA)


def is_dicom_file(path: Path) -> bool:
    """Archives name them by a number or a UID, with no suffix."""
    if path.suffix.lower() == ".dcm" or not path.is_file():
        return path.is_file()
    if path.suffix.lstrip(".").strip("0123456789") or path.name == "DICOMDIR":
        return False
    with suppress(OSError), path.open("rb") as file:
        return file.read(_DICOM_MAGIC_AT + 4)[_DICOM_MAGIC_AT:] == b"DICM"
    return False


def is_slide(path: Path) -> bool:
    """A file, or a folder that is one slide rather than a collection of them."""
    if not path.is_dir():
        return path.suffix.lower() in SLIDE_SUFFIXES or is_dicom_file(path)
    if is_zarr(path):
        return True
    files = _visible(path)
    has_others = any(f.suffix.lower() in SLIDE_SUFFIXES and not is_dicom_file(f) for f in files)
    return not has_others and len(dicom_series(path)) == 1


def dicom_series(folder: Path) -> list[Path]:
    """The largest file of each series, which stands for it. A damaged file stands for itself."""
    files = [file for file in _visible(folder) if is_dicom_file(file)]
    if not files:
        return []
    import pydicom

    largest: dict[object, Path] = {}
    for file in sorted(files, key=lambda file: file.stat().st_size):
        try:
            header = pydicom.dcmread(
                file, stop_before_pixels=True, specific_tags=["SeriesInstanceUID"]
            )
            largest[header.SeriesInstanceUID] = file
        except (pydicom.errors.InvalidDicomError, AttributeError, OSError):
            largest[file] = file
    return sorted(largest.values())


def images_in(folder: Path) -> list[Path]:
    paths = (path for path in _visible(folder) if not is_dicom_file(path) and is_slide(path))
    return sorted([*paths, *dicom_series(folder)])


def slides_at(path: str | Path) -> list[Path]:
    """List the slides that a path stands for: that slide, or those in that folder.

    Examples
    --------
    >>> [path.name for path in slides_at("slides")]
    ['a.svs']
    """
    path = as_named(path)
    return images_in(path) if path.is_dir() and not is_slide(path) else [path]


def files_of(slide: Path) -> list[Path]:
    """The files that a slide is known by. For one file of a DICOM series, that file alone."""
    if is_zarr(slide):
        parts = (path for path in slide.rglob("*") if path.is_file())
        return sorted(
            p for p in parts if not {"labels", ".DS_Store"} & {*p.relative_to(slide).parts}
        )
    if slide.is_dir():
        return [file for file in _visible(slide) if is_dicom_file(file)]
    has_data_folder = slide.suffix.lower() == ".mrxs" and slide.with_suffix("").is_dir()
    return [slide, *(_visible(slide.with_suffix("")) if has_data_folder else ())]


def size_in_bytes(slide: Path) -> int:
    return sum(file.stat().st_size for file in (files_of(slide) if slide.is_dir() else [slide]))


def name_without_suffixes(path: Path) -> str:
    """`case 1.2.ome.tif` is `case 1.2`: only a format's suffixes come off."""
    if path.suffix.lower() not in SLIDE_SUFFIXES:
        return as_unicode(path.name)
    stem = Path(path.stem)
    return as_unicode(stem.stem if stem.suffix.lower() == ".ome" else path.stem)


def _visible(folder: Path) -> list[Path]:
    """Without hidden files, such as the `._name.jpg` that macOS leaves beside each image."""
    try:
        return sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except PermissionError:
        return []
