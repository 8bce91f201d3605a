"""A drawn patient, so that a newcomer can see a whole report without any slide."""

from pathlib import Path

from PIL import Image

from napari_radhical.cases.case import Case
from napari_radhical.clinical.markers import ER, HER2, KI67, PR, Marker
from napari_radhical.files import replacing
from napari_radhical.slides.regions import Region
from napari_radhical.slides.synthetic import Stain, draw_tissue

_SIZE_UM, _MPP = (560, 720), 0.5
_STAINS: dict[Marker, Stain] = {
    ER: Stain(ihc=True, stained_share=0.9, nuclear_od=(0.35, 1.2)),
    PR: Stain(ihc=True, stained_share=0.55, nuclear_od=(0.25, 0.8)),
    KI67: Stain(ihc=True, stained_share=0.3, nuclear_od=(0.5, 1.3)),
    HER2: Stain(ihc=True, stained_share=0.2, membrane_od=0.2, membrane_share=0.35),
}


def sample_case(folder: Path) -> Case:
    """Draws its four slides into `folder`, and outlines their tumour. It is not scored yet."""
    case = Case(name="Synthetic sample case", comment="Drawn by a program; not a patient.")
    for marker, stain in _STAINS.items():
        tissue = draw_tissue(_SIZE_UM, stain, _MPP)
        path = folder / f"Synthetic {marker.name}.png"
        with replacing(path) as scratch:
            Image.fromarray(tissue.rgb).save(scratch, compress_level=1)
        region = Region.from_outlines(tissue.tumour_outlines())
        case.add(marker, path, mpp=_MPP, region=region)
        case.stains[marker.key].control = "present"
    return case
