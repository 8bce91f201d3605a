"""Folders of images with their masks."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from scipy.ndimage import label

from napari_radhical.errors import RadhicalError
from napari_radhical.slides.formats import images_in, name_without_suffixes
from napari_radhical.slides.opening import open_slide
from napari_radhical.slides.slide import Slide
from napari_radhical.training.manifest import Entry, Split, read_manifest

LARGEST_FIELD_MEGAPIXELS = 64
_MASK_FOLDERS = ("labels", "masks")


@dataclass(frozen=True, eq=False)
class Field:
    """An image with its nuclei numbered from 1. Unless `exhaustive`, some are left unmarked."""

    name: str
    folder: str
    image: NDArray[np.uint8]
    labels: NDArray[np.int32]
    mpp: float
    exhaustive: bool = True
    known: NDArray[np.bool_] | None = None  # if given, nothing else is learnt from or judged

    def as_slide(self) -> Slide:
        return Slide.from_array(self.image, self.mpp, self.name)


def read_fields(folders: Sequence[Path], split: Split, mpp: float | None = None) -> list[Field]:
    """The fields of one split. `mpp` serves those for which the manifest gives no pixel size."""
    fields = [field for folder in folders for field in _read_folder(folder, split, mpp)]
    if not fields:
        names = ", ".join(map(str, folders))
        raise RadhicalError(f"{names}: no field is in the {split} split. Check manifest.csv.")
    return fields


def _read_folder(folder: Path, split: Split, mpp: float | None) -> list[Field]:
    mask_folder = next((folder / n for n in _MASK_FOLDERS if (folder / n).is_dir()), None)
    if mask_folder is None or not (folder / "images").is_dir():
        raise RadhicalError(f"{folder}: it needs a folder images, and a folder labels beside it.")
    images, masks = _by_name(folder / "images"), _by_name(mask_folder)
    manifest = folder / "manifest.csv"
    entries = read_manifest(manifest) if manifest.exists() else [Entry(id=name) for name in images]
    if unlisted := sorted(images.keys() - {entry.id for entry in entries}):
        raise RadhicalError(f"{manifest}: it has no row for the image {unlisted[0]}. Add one.")
    fields = []
    for entry in (entry for entry in entries if entry.split == split):
        for files, kind in ((images, "image"), (masks, "mask")):
            if entry.id not in files:
                raise RadhicalError(f"{folder}: the field {entry.id} has no {kind}. Add it.")
        slide = open_slide(images[entry.id], entry.mpp or mpp)
        if slide.width * slide.height > LARGEST_FIELD_MEGAPIXELS * 1e6:
            raise RadhicalError(
                f"{images[entry.id]}: a training field may have {LARGEST_FIELD_MEGAPIXELS} "
                "megapixels at most. Cut it into smaller ones."
            )
        labels = _read_mask(masks[entry.id], (slide.height, slide.width))
        image = slide.read(slide.bounds)
        fields.append(
            Field(entry.id, str(folder), image, labels, slide.analysable_mpp(), entry.exhaustive)
        )
    return fields


def _by_name(folder: Path) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in images_in(folder):
        if (other := files.setdefault(name_without_suffixes(path), path)) != path:
            raise RadhicalError(f"{path}: {other.name} has the same name. Remove one of them.")
    return files


def _read_mask(path: Path, shape: tuple[int, int]) -> NDArray[np.int32]:
    """Instance ids, or a binary mask whose connected parts are the nuclei."""
    try:
        with Image.open(path) as file:
            if file.format == "JPEG":
                raise RadhicalError(f"{path}: JPEG alters a mask's values. Save it as PNG.")
            upright = ImageOps.exif_transpose(file)
            values = np.asarray(upright.convert("RGB") if len(file.getbands()) > 1 else upright)
    except OSError as error:
        raise RadhicalError(f"{path}: the mask cannot be read ({error}). Save it again.") from error
    if values.ndim == 3:
        values = values @ np.array([1, 1 << 8, 1 << 16])
    if values.shape != shape:
        raise RadhicalError(f"{path}: the mask is {values.shape}, but its image is {shape}.")
    labels = numbered_from_one(values)
    return np.asarray(label(values)[0], np.int32) if labels.max() == 1 else labels


def numbered_from_one(ids: NDArray[np.generic]) -> NDArray[np.int32]:
    """Without gaps; 0 stays the background, even where there is none."""
    numbers = np.unique(np.append([0], ids), return_inverse=True)[1]
    return numbers[1:].reshape(ids.shape).astype(np.int32)
