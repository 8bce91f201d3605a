"""A result folder's content, read back."""

from pathlib import Path
from typing import Any, TypeVar

from napari_radhical.corrections.journal import Journal
from napari_radhical.errors import RadhicalError
from napari_radhical.files import read_versioned_json
from napari_radhical.results.analysis import Analysis
from napari_radhical.results.nuclei import Nuclei
from napari_radhical.results.store import STORE_PREFIX, Store
from napari_radhical.results.summary import FORMAT_VERSION, SUMMARY_FILE, parse_record

AnyAnalysis = TypeVar("AnyAnalysis", bound=Analysis)


def read_folder(folder: Path, kind: type[AnyAnalysis]) -> AnyAnalysis:
    """With the corrections in its journal, even those that summary.json has not caught up with."""
    if not (folder / SUMMARY_FILE).is_file():
        if any(folder.glob(f"{STORE_PREFIX}*")):
            raise RadhicalError(f"{folder}: its run is not finished. Start it again to go on.")
        raise RadhicalError(f"{folder}: no result is here. Open the folder with {SUMMARY_FILE}.")

    def build(fields: dict[str, Any]) -> AnyAnalysis:
        inputs, provenance, stains = parse_record(fields)
        store = Store(folder.absolute() / Path(fields["store"]).name)
        nuclei = Nuclei(store, Journal(folder, inputs.slide).read(), float(fields["mpp"]))
        return kind(inputs, provenance, nuclei, stains)

    return read_versioned_json(folder / SUMMARY_FILE, FORMAT_VERSION, "a result", build)
