"""Knowing a slide by its content, whatever its file is called and wherever it has been moved."""

import hashlib
from bisect import bisect_right
from functools import lru_cache
from itertools import accumulate
from pathlib import Path

from napari_radhical.slides.formats import files_of

# 4 MB at most are read, so a slide of gigabytes on a network drive is still known at once.
_SAMPLE_COUNT, _SAMPLE_BYTES = 128, 32 * 1024
FileState = tuple[tuple[int, ...], ...]


def fingerprint(path: Path) -> str:
    """The SHA-256 of the sizes of a slide's files, and of samples spread evenly through them.

    A slide of up to 4 MB is hashed whole. Raises OSError if it cannot be read.
    """
    return _fingerprint(path.absolute(), file_state(path))


def file_state(path: Path) -> FileState:
    """A value that changes when a file, or what lies directly in a folder, is written again."""
    stats = (part.stat() for part in (path, *(sorted(path.iterdir()) if path.is_dir() else ())))
    return tuple((s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in stats)


@lru_cache(maxsize=4096)
def _fingerprint(path: Path, state: FileState) -> str:
    files = files_of(path)
    sizes = [file.stat().st_size for file in files]
    digest = hashlib.sha256(repr(sizes).encode())
    if sum(sizes) <= _SAMPLE_COUNT * _SAMPLE_BYTES:
        for file in files:
            digest.update(file.read_bytes())
        return digest.hexdigest()
    starts = [0, *accumulate(sizes)]
    for sample in range(_SAMPLE_COUNT):
        place = sample * (starts[-1] - _SAMPLE_BYTES) // (_SAMPLE_COUNT - 1)
        index = bisect_right(starts, place) - 1
        with files[index].open("rb") as opened:
            opened.seek(place - starts[index])
            digest.update(opened.read(_SAMPLE_BYTES))
    return digest.hexdigest()
