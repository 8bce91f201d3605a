"""napari's writers: File > Save Selected Layers, on a layer of nuclei or of graded cells."""

from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from napari_radhical.errors import RadhicalError
from napari_radhical.files import replacing


def write_layer(path: str, data: Any, options: dict[str, Any]) -> list[str]:
    finest = data[0] if options.get("multiscale") else data
    if source := getattr(finest, "source", None):
        from napari_radhical.results.exports import write

        write(source(), Path(path))
    elif Path(path).suffix.lower() in (".tif", ".tiff"):
        # napari picks a writer by suffix alone, so other plugins' labels can land here.
        with replacing(Path(path)) as scratch:
            tifffile.imwrite(scratch, np.asarray(finest), compression="zlib")
    else:
        raise RadhicalError(f"{options.get('name')}: this layer holds no result of RADHicaL's.")
    return [path]
