"""A finished analysis of one slide, as users hold it."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from napari_radhical.clinical.withholding import as_check
from napari_radhical.corrections.edits import Corrections, Edit, anchors_of, judging
from napari_radhical.errors import RadhicalError
from napari_radhical.results import exports
from napari_radhical.results.analysis import Analysis
from napari_radhical.results.reading import read_folder
from napari_radhical.results.saving import save_in, still_stored
from napari_radhical.results.staleness import is_of_slide
from napari_radhical.results.summary import SUMMARY_FILE
from napari_radhical.slides.annotations import Origin
from napari_radhical.slides.opening import record_of
from napari_radhical.slides.pyramids import BoxArray, halving_downsamples


@dataclass(frozen=True, eq=False)
class Result(Analysis):
    """The nuclei of one slide and, from `score`, their grades. It never changes.

    Attributes
    ----------
    summary : Summary
        The counts and scores. It is also a dict of the fields of summary.json.
    cells : pyarrow.Table
        A row for each nucleus, as in cells.csv.
    folder : pathlib.Path
        Where it is stored. Without `out` this is temporary, and lasts while the result is in use.

    Examples
    --------
    >>> result = segment("slide.svs")
    >>> len(result) == result.summary["cells"] == result.cells.num_rows
    True
    >>> result.save("results").export("geojson")
    """

    was_finished: bool = field(default=False, repr=False)  # by an earlier run, so none was needed

    def label_pyramid(self) -> list[BoxArray]:
        """Lazy label images that halve in size, to lie over `Slide.pyramid()`."""
        return self.pyramid_of(self.labels, np.uint32, lambda: self)

    def pyramid_of(
        self, read: Callable[..., NDArray[Any]], dtype: type, source: "Callable[[], Result]"
    ) -> list[BoxArray]:
        """Lazy images from `read(box, downsample)`. `source` gives the result that they show.

        There are at least two levels, or napari would offer its brush, whose paint would be lost.
        """
        steps = halving_downsamples(self.bounds)
        return [
            BoxArray(
                partial(read, downsample=d),
                self.bounds.scaled(1 / d).shape,
                np.dtype(dtype),
                source,
            )
            for d in (steps if len(steps) > 1 else [1, 2])
        ]

    def slide_path(self) -> Path | None:
        """Where its slide is now: beside the result as it was, or at its old address."""
        slide = self.inputs.slide
        for place in (self.folder / path for path in (slide.relative_path, slide.path) if path):
            with suppress(RadhicalError):
                if is_of_slide(self, record_of(place.resolve())):
                    return place.resolve()
        return None

    def marked(self, tumour: Iterable[int] = (), other: Iterable[int] = ()) -> "Result":
        """With some cells marked, by their ids. The model's types then adapt to the marks.

        Like `confirmed`, it gives a new result and writes nothing; `save` keeps it.
        """
        edits = []
        for value, ids in (("yes", tumour), ("no", other)):
            if rows := [int(cell_id) - 1 for cell_id in ids]:
                if not 0 <= min(rows) <= max(rows) < self.nuclei.count:
                    raise RadhicalError(f"A cell's id must be from 1 to {self.nuclei.count}.")
                anchors = anchors_of(self.nuclei, rows, self.mpp)
                edits.append(Edit(title="Mark tumour", marked=anchors, mark=("tumour", value)))
        return self.with_edits(*edits)

    def confirmed(self) -> "Result":
        """With your word that the cells taken for tumour are that, which makes its status final."""
        return self.with_edits(self.confirmation())

    def confirmed_despite(self, *flags: str) -> "Result":
        """With your word that the slide is what it is said to be, which gives it a status again.

        Name the flags that you have looked into, such as `pixel_size_mismatch`. Those that this
        result does not have are passed over.
        """
        named = set(map(as_check, flags))
        found = self.scoring.assessment.unconfirmed if self.scoring else []
        return self.with_edits(
            *(self.confirmation_despite(f.flag) for f in found if f.flag in named)
        )

    def with_area(self, outline: ArrayLike, *, usable: bool) -> "Result":
        """With your word against the quality map, inside an outline of (x, y) corners."""
        return self.with_edits(judging(outline, usable, self.bounds))

    def with_edits(self, *edits: Edit) -> "Result":
        return self.corrected(Corrections((*self.corrections.edits, *edits))) if edits else self

    def save(self, out: str | Path) -> "Result":
        """Copy it, with its corrections, into `out/<name of the slide>/`, and give the copy."""
        found = self.slide_path() if self.inputs.slide.path else None
        return save_in(self.with_slide(record_of(found)) if found else self, Path(out))

    def export(self, *kinds: str, origin: Origin = "bounds") -> None:
        """Add files for other programs to its folder.

        Parameters
        ----------
        *kinds
            Any of `labels`, `geojson` and `parquet`.
        origin
            Where the GeoJSON's coordinates count from: `bounds` or `plane`.
        """
        exports.check_kinds(kinds)
        if kinds:
            with still_stored(self) as stored:
                exports.export(stored, kinds, origin)


def open_result(path: str | Path) -> Result:
    """Open a stored result, with its corrections. It needs neither its slide nor its model.

    Parameters
    ----------
    path
        The result's folder, or the summary.json in it.

    Examples
    --------
    >>> folder = score("slide.svs", "er", "results").folder
    >>> open_result(folder).summary["marker"]
    'er'
    """
    path = Path(path)
    return read_folder(
        path.parent if path.name == SUMMARY_FILE and not path.is_dir() else path, Result
    )
