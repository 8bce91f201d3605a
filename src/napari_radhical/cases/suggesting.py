"""Which marker each file probably shows. The user always confirms."""

from collections.abc import Iterable
from pathlib import Path

from napari_radhical.clinical.markers import Marker, marker_in
from napari_radhical.slides.formats import as_named, images_in, is_slide


def suggest_markers(paths: Iterable[Path]) -> dict[Path, Marker | None]:
    """For files, and for the images in folders and their subfolders; by name, then by folder."""
    files: list[Path] = []
    for path in map(as_named, paths):
        if is_slide(path):
            files.append(path)
        elif path.is_dir():
            folders = [path, *sorted(d for d in path.iterdir() if d.is_dir() and not is_slide(d))]
            files += [f for d in folders if not (d / "summary.json").exists() for f in images_in(d)]
    return {file: marker_in(file.stem) or marker_in(file.parent.name) for file in files}
