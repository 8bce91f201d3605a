"""Folders of images with their masks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from scipy.ndimage import label

from napari_radhical.errors import RadhicalError
from napari_radhical.geometry import Box
from napari_radhical.slides.formats import images_in, name_without_suffixes
from napari_radhical.slides.opening import open_slide
from napari_radhical.slides.sampling import spread
from napari_radhical.slides.slide import Slide
from napari_radhical.training.data.manifest import Entry, Split, read_manifest

LARGEST_FIELD_MEGAPIXELS = 64
_MASK_FOLDERS = ("labels", "masks")
_AUTHORS_IMAGE, _AUTHORS_MASK = "_original", "_mask"


@dataclass(frozen=True, eq=False)
class AnnotatedImage:
    """An image with its ground truth, also called a field. `labels` numbers its nuclei from 1.

    If it is not `exhaustive`, some nuclei are left unmarked.
    """

    name: str
    folder: str
    image: NDArray[np.uint8]
    labels: NDArray[np.int32]
    mpp: float
    exhaustive: bool = True
    known: NDArray[np.bool_] | None = None  # if given, only these pixels are trained on or judged
    classes: NDArray[np.uint8] | None = None  # of each pixel, for a LadderNet
    patient: str | None = None
    is_ihc: bool = False  # Restaining then varies its own stains, and lays more on top.
    is_membranous: bool = False  # Thin lines of its own chromogen are then membranes.
    worth: float = 1.0  # a factor on how often it is cropped from

    def as_slide(self) -> Slide:
        return Slide.from_array(self.image, self.mpp, self.name)

    def part(self, box: Box) -> "AnnotatedImage":
        place = box.within(Box(0, 0, *self.labels.shape))
        planes = {name: getattr(self, name) for name in ("image", "known", "classes")}
        parts = {name: plane[place].copy() for name, plane in planes.items() if plane is not None}
        return replace(self, labels=numbered_from_one(self.labels[place]), **parts)


def middles(fields: Sequence[AnnotatedImage], most: int, side_px: int) -> list[AnnotatedImage]:
    """The central squares of at most `most` images, spread over those with a nucleus there."""
    squares = []
    for field in fields:
        whole = Box(0, 0, *field.labels.shape)
        top, left = ((size - side_px) // 2 for size in whole.shape)
        squares.append(field.part(Box(top, left, top + side_px, left + side_px).clipped(whole)))
    return spread([square for square in squares if square.labels.any()], most)


class DataSet:
    """A folder of training or test data.

    It holds images/ with the ground truth in folders beside it. Or it follows the RADHicaL authors'
    layout, with <name>_original.tif beside <name>_mask.png.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        flat = files_by_name(folder) if not (folder / "images").is_dir() else {}
        self.images = _ending_in(flat, _AUTHORS_IMAGE) or files_by_name(folder / "images")
        self.masks = _ending_in(flat, _AUTHORS_MASK) or next(
            filter(None, (files_by_name(folder / name) for name in _MASK_FOLDERS)), {}
        )
        self.class_masks = files_by_name(folder / "classes")
        if not self.images:
            raise RadhicalError(
                f"{folder}: it needs a folder images, and a folder labels beside it; "
                "or pairs of <name>_original.tif and <name>_mask.png."
            )
        manifest = folder / "manifest.csv"
        listed = (
            read_manifest(manifest) if manifest.exists() else [Entry(id=n) for n in self.images]
        )
        self.entries = list(map(_as_the_authors_mark, listed)) if flat else listed
        if unlisted := sorted(self.images.keys() - {entry.id for entry in self.entries}):
            raise RadhicalError(f"{manifest}: it has no row for the image {unlisted[0]}. Add one.")

    def file(self, files: dict[str, Path], entry: Entry, kind: str) -> Path:
        if entry.id not in files:
            raise RadhicalError(f"{self.folder}: the field {entry.id} has no {kind}. Add it.")
        return files[entry.id]

    def slide(self, entry: Entry, mpp: float | None) -> Slide:
        return open_slide(self.file(self.images, entry, "image"), entry.mpp or mpp)

    def field(
        self, entry: Entry, mpp: float | None, membrane_class: int | None = None
    ) -> AnnotatedImage:
        """Read one entry's image and masks.

        If there are only class masks, the nuclei are the connected parts of each class but
        `membrane_class`.
        """
        if not (self.masks or self.class_masks):
            raise RadhicalError(f"{self.folder}: it needs a folder labels beside its images.")
        slide, classes = self.slide(entry, mpp), None
        if slide.width * slide.height > LARGEST_FIELD_MEGAPIXELS * 1e6:
            raise RadhicalError(
                f"{slide.source}: a training field may have {LARGEST_FIELD_MEGAPIXELS} "
                "megapixels at most. Cut it into smaller ones."
            )
        if self.class_masks:
            path = self.file(self.class_masks, entry, "class mask")
            classes = read_mask(path, slide).clip(max=255).astype(np.uint8)
        if self.masks or classes is None:
            labels = numbered_from_one(read_mask(self.file(self.masks, entry, "mask"), slide))
            labels = np.asarray(label(labels)[0], np.int32) if labels.max() == 1 else labels
        else:
            parts = [
                label(classes == c)[0] for c in np.unique(classes) if c not in (0, membrane_class)
            ]
            labels = np.zeros(classes.shape, np.int32)
            for part in parts:
                labels += np.where(part > 0, part + labels.max(), 0)
        image = slide.read(slide.bounds)
        if unread := slide.unread_in(slide.bounds):
            raise RadhicalError(
                f"{slide.source}: part of it cannot be read ({min(unread.values())})."
            )
        return AnnotatedImage(
            name=entry.id,
            folder=str(self.folder),
            image=image,
            labels=labels,
            mpp=slide.analysable_mpp(),
            exhaustive=entry.exhaustive,
            classes=classes,
            patient=entry.patient,
        )


def read_fields(
    folders: Sequence[Path],
    split: Split,
    mpp: float | None = None,
    membrane_class: int | None = None,
) -> list[AnnotatedImage]:
    """The fields of one split. `mpp` serves those for which the manifest gives no pixel size."""
    fields = [
        data_set.field(entry, mpp, membrane_class)
        for data_set in map(DataSet, folders)
        for entry in data_set.entries
        if entry.split == split
    ]
    if not fields:
        names = ", ".join(map(str, folders))
        raise RadhicalError(f"{names}: no field is in the {split} split. Check manifest.csv.")
    return fields


def files_by_name(folder: Path) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in images_in(folder) if folder.is_dir() else ():
        if (other := files.setdefault(name_without_suffixes(path), path)) != path:
            raise RadhicalError(f"{path}: {other.name} has the same name. Remove one of them.")
    return files


def _ending_in(files: dict[str, Path], end: str) -> dict[str, Path]:
    return {name.removesuffix(end): path for name, path in files.items() if name.endswith(end)}


def _as_the_authors_mark(entry: Entry) -> Entry:
    """The entry with the defaults of the RADHicaL authors' data, where the manifest gives none.

    They mark only some nuclei of each image, and its name starts with the patient's number.
    """
    name = entry.id.removesuffix(_AUTHORS_IMAGE)
    usual = {"exhaustive": False, "patient": name.split("_")[0]}
    return entry.changed(
        id=name, **{n: v for n, v in usual.items() if n not in entry.model_fields_set}
    )


def read_mask(path: Path, slide: Slide) -> NDArray[np.int64]:
    """A mask's values, checked against its image's size. Each colour becomes one number."""
    try:
        with Image.open(path) as file:
            if file.format == "JPEG":
                raise RadhicalError(f"{path}: JPEG alters a mask's values. Save it as PNG.")
            upright = ImageOps.exif_transpose(file)
            values = np.asarray(upright.convert("RGB") if len(file.getbands()) > 1 else upright)
    except OSError as error:
        raise RadhicalError(f"{path}: the mask cannot be read ({error}). Save it again.") from error
    if values.ndim == 3:
        is_grey = (values == values[..., :1]).all()
        values = values[..., 0] if is_grey else values @ np.array([1, 1 << 8, 1 << 16])
    if values.shape != slide.bounds.shape:
        raise RadhicalError(
            f"{path}: the mask is {values.shape}, but its image is {slide.bounds.shape}."
        )
    return values.astype(np.int64)


def numbered_from_one(ids: NDArray[np.generic]) -> NDArray[np.int32]:
    """The label image with its ids renumbered 1, 2, 3 and so on. 0 stays the background."""
    numbers = np.unique(np.append([0], ids), return_inverse=True)[1]
    return numbers[1:].reshape(ids.shape).astype(np.int32)
