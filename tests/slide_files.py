"""Small slides in the scanners' formats, written from the formats' descriptions."""

import io
import struct

import numpy as np
import pydicom
import tifffile
import zarr
from PIL import Image
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, VLWholeSlideMicroscopyImageStorage, generate_uid

from napari_radhical.geometry import Box

TILE = 128
SCN_ORIGIN = (640, 384)
MRXS_ORIGIN = (2 * TILE, TILE)


def levels_of(rgb, steps=(1, 2)):
    return [np.asarray(Image.fromarray(rgb).reduce(step)) for step in steps]


def tiles_of(rgb):
    padded = np.pad(rgb, ((0, TILE), (0, TILE), (0, 0)), constant_values=255)
    boxes = Box(0, 0, *rgb.shape[:2]).tiles(TILE, TILE)
    return [(box, padded[box.top : box.bottom, box.left : box.right]) for box in boxes]


def _tiled_pages(path, rgb, mpp, options_of):
    with tifffile.TiffWriter(path, bigtiff=True, append=path.exists() and "force") as file:
        for number, level in enumerate(levels_of(rgb)):
            options = {"resolution": (1e4 / mpp / 2**number,) * 2, "resolutionunit": "centimeter"}
            options |= {"tile": (TILE, TILE), "metadata": None, **options_of(number)}
            file.write(level, compression="zlib", **options)
    return path


def write_scn(folder, rgb, mpp):
    (height, width), nm = rgb.shape[:2], round(mpp * 1000)
    sizes = "".join(
        f'<dimension sizeX="{level.shape[1]}" sizeY="{len(level)}" r="{n}" ifd="{n}"/>'
        for n, level in enumerate(levels_of(rgb))
    )
    xml = (
        '<?xml version="1.0"?><scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">'
        f'<collection sizeX="{(width + 2000) * nm}" sizeY="{(height + 2000) * nm}"><image>'
        f'<pixels sizeX="{width}" sizeY="{height}">{sizes}</pixels>'
        f'<view sizeX="{width * nm}" sizeY="{height * nm}" offsetX="{SCN_ORIGIN[0] * nm}" '
        f'offsetY="{SCN_ORIGIN[1] * nm}"/><scanSettings>'
        "<objectiveSettings><objective>20</objective></objectiveSettings>"
        "<illuminationSettings><numericalAperture>0.4</numericalAperture>"
        "<illuminationSource>brightfield</illuminationSource>"
        "</illuminationSettings></scanSettings></image></collection></scn>"
    )
    return _tiled_pages(folder / "a.scn", rgb, mpp, lambda n: {} if n else {"description": xml})


def write_bif(folder, rgb, mpp):
    rows, columns = (-(-side // TILE) for side in rgb.shape[:2])
    # Tiles are numbered along a snake from the bottom left. Here none overlaps its neighbour.
    joints = "".join(
        f'<TileJointInfo Direction="{way}" Tile1="{first}" Tile2="{second}" '
        'OverlapX="0" OverlapY="0" Confidence="99"/>'
        for way, first, second in (("RIGHT", 1, 2), ("UP", 1, 2 * columns))
    )
    xmp = (
        f'<Metadata><iScan Magnification="20" ScanRes="{mpp}"/></Metadata>',
        f'<EncodeInfo><SlideStitchInfo><ImageInfo AOIScanned="1" NumRows="{rows}" '
        f'NumCols="{columns}" Width="{TILE}" Height="{TILE}" Pos-X="0" Pos-Y="0">{joints}'
        '</ImageInfo></SlideStitchInfo><AoiOrigin><AOI0 OriginX="0" OriginY="0"/></AoiOrigin>'
        "</EncodeInfo>",
    )

    def options(number):
        description = f"level={number} mag={20 // 2**number} quality=95"
        tags = [] if number else [(700, "B", len(xmp[1]), xmp[1].encode(), True)]
        return {"description": description, "extratags": tags, "resolution": (1, 1)}

    label = {
        "description": "Label Image",
        "extratags": [(700, "B", len(xmp[0]), xmp[0].encode(), True)],
    }
    tifffile.imwrite(folder / "a.bif", rgb[:40, :20], bigtiff=True, metadata=None, **label)
    return _tiled_pages(folder / "a.bif", rgb, mpp, options)


def write_philips(folder, rgb, mpp):
    def spacing(step):
        size = f"&quot;{mpp * step / 1000}&quot;"
        return f'<Attribute Name="DICOM_PIXEL_SPACING">{size} {size}</Attribute>'

    levels = "".join(
        f'<DataObject ObjectType="PixelDataRepresentation">{spacing(s)}</DataObject>'
        for s in (1, 2)
    )
    xml = (
        '<?xml version="1.0"?><DataObject ObjectType="DPUfsImport">'
        '<Attribute Name="PIM_DP_SCANNED_IMAGES"><Array><DataObject ObjectType="DPScannedImage">'
        f'<Attribute Name="PIM_DP_IMAGE_TYPE">WSI</Attribute>{spacing(1)}'
        f'<Attribute Name="PIIM_PIXEL_DATA_REPRESENTATION_SEQUENCE"><Array>{levels}</Array>'
        "</Attribute></DataObject></Array></Attribute></DataObject>"
    )

    def options(number):
        own = {"subfiletype": 1} if number else {"description": xml}
        return own | {"software": "Philips DP v1.0", "resolution": (1, 1)}

    return _tiled_pages(folder / "a.tiff", rgb, mpp, options)


def write_mrxs(folder, rgb, mpp):
    """One level, whose first row and first two columns of tiles were never scanned."""
    across, down = (
        -(-(n + at) // TILE) for n, at in zip(rgb.shape[1::-1], MRXS_ORIGIN, strict=True)
    )
    (folder / "a").mkdir()
    data, entries = io.BytesIO(), []
    for box, pixels in tiles_of(rgb):
        start = data.tell()
        Image.fromarray(pixels).save(data, "png")
        number = (box.top + MRXS_ORIGIN[1]) // TILE * across + (box.left + MRXS_ORIGIN[0]) // TILE
        entries += [number, start, data.tell() - start, 0]
    (folder / "a/Data0000.dat").write_bytes(data.getvalue())
    head = b"01.02" + b"0" * 32
    at = len(head)
    words = [at + 8, at + 8, at + 12, 0, at + 20, len(entries) // 4, 0, *entries]
    (folder / "a/Index.dat").write_bytes(head + struct.pack(f"<{len(words)}i", *words))
    (folder / "a/Slidedat.ini").write_text(
        f"[GENERAL]\nSLIDE_VERSION=1.9\nSLIDE_ID={'0' * 32}\nIMAGENUMBER_X={across}\n"
        f"IMAGENUMBER_Y={down}\nOBJECTIVE_MAGNIFICATION=20\nCameraImageDivisionsPerSide=1\n"
        "[HIERARCHICAL]\nHIER_COUNT=1\nNONHIER_COUNT=1\nINDEXFILE=Index.dat\n"
        "HIER_0_NAME=Slide zoom level\nHIER_0_COUNT=1\nHIER_0_VAL_0_SECTION=LEVEL_0\n"
        "NONHIER_0_NAME=Other\nNONHIER_0_COUNT=1\nNONHIER_0_VAL_0=Other\n"
        "[DATAFILE]\nFILE_COUNT=1\nFILE_0=Data0000.dat\n"
        f"[LEVEL_0]\nIMAGE_CONCAT_FACTOR=0\nOVERLAP_X=0\nOVERLAP_Y=0\nMICROMETER_PER_PIXEL_X={mpp}\n"
        f"MICROMETER_PER_PIXEL_Y={mpp}\nIMAGE_FILL_COLOR_BGR=16777215\nDIGITIZER_WIDTH={TILE}\n"
        f"DIGITIZER_HEIGHT={TILE}\nIMAGE_FORMAT=PNG\n"
    )
    Image.new("RGB", (8, 8)).save(folder / "a.mrxs", "jpeg")
    return folder / "a.mrxs"


def write_dicom(folder, rgb, mpp, name="a", suffix=".dcm", profile=None):
    series, stem = generate_uid(), len(list((folder / name).glob("*")))
    (folder / name).mkdir(exist_ok=True)
    for number, level in enumerate(levels_of(rgb)):
        file, measures, group = Dataset(), Dataset(), Dataset()
        file.file_meta = FileMetaDataset()
        file.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        measures.PixelSpacing = [f"{mpp * 2**number / 1000:.8f}"] * 2
        group.PixelMeasuresSequence = [measures]
        frames = [pixels for _, pixels in tiles_of(level)]
        file.update(
            {
                "SOPClassUID": VLWholeSlideMicroscopyImageStorage,
                "SOPInstanceUID": generate_uid(),
                "SeriesInstanceUID": series,
                "ImageType": ["DERIVED", "PRIMARY", "VOLUME", "RESAMPLED" if number else "NONE"],
                "DimensionOrganizationType": "TILED_FULL",
                "SharedFunctionalGroupsSequence": [group],
                "TotalPixelMatrixRows": len(level),
                "TotalPixelMatrixColumns": level.shape[1],
                "TotalPixelMatrixFocalPlanes": 1,
                "PhotometricInterpretation": "RGB",
                "NumberOfFrames": len(frames),
                "Rows": TILE,
                "Columns": TILE,
                "SamplesPerPixel": 3,
                "PlanarConfiguration": 0,
                "BitsAllocated": 8,
                "BitsStored": 8,
                "HighBit": 7,
                "PixelRepresentation": 0,
                "PixelData": np.array(frames).tobytes(),
            }
        )
        if profile:
            optics = Dataset()
            optics.ICCProfile = profile
            file.OpticalPathSequence = [optics]
        path = folder / name / f"{stem + number}{suffix}"
        pydicom.dcmwrite(path, file, enforce_file_format=True)
    return folder / name


def write_zarr(
    folder, rgb, mpp, version="0.4", bioformats=False, unit="micrometer", dtype=np.uint8
):
    path = folder / "a.ome.zarr"
    root = zarr.open_group(path, mode="w", zarr_format=2 if version == "0.4" else 3)
    image, letters = (root.create_group("0"), "tczyx") if bioformats else (root, "cyx")
    kinds = {"t": {"type": "time"}, "c": {"type": "channel"}}
    space = {"type": "space"} | ({"unit": unit} if unit else {})
    datasets = []
    for number, level in enumerate(levels_of(rgb)):
        planes = level.transpose(2, 0, 1).astype(dtype) * (np.iinfo(dtype).max // 255)
        planes = planes[None, :, None] if bioformats else planes
        chunks = (1,) * (planes.ndim - 2) + (TILE, TILE)
        image.create_array(str(number), shape=planes.shape, dtype=dtype, chunks=chunks)[:] = planes
        # The declared scale of the reduced level is wrong; its shape is what counts.
        scale = [1.0] * (planes.ndim - 2) + [mpp * 3**number] * 2
        transforms = [{"type": "scale", "scale": scale}]
        datasets.append({"path": str(number), "coordinateTransformations": transforms})
    axes = [{"name": letter, **kinds.get(letter, space)} for letter in letters]
    about = {"multiscales": [{"version": version, "axes": axes, "datasets": datasets}]}
    image.attrs.update(about if version == "0.4" else {"ome": {"version": version, **about}})
    if bioformats:
        root.attrs["bioformats2raw.layout"] = 3
    return path
