"""Errors whose message is meant for the user: it names the file, the cause and the remedy."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class RadhicalError(Exception):
    """Base of every error that the user can act on.

    Examples
    --------
    >>> open_slide("gone.svs")
    Traceback (most recent call last):
    napari_radhical.errors.SlideError: gone.svs: there is no such file. Check the path.
    """


class SlideError(RadhicalError):
    """A slide cannot be opened, read or analysed."""


class PixelSizeError(SlideError):
    """The pixel size is unknown or unusable."""


class CancelledError(RadhicalError):
    """The user stopped a run."""


def explain(error: "ValidationError") -> str:
    """Pydantic's findings on one line."""
    findings = (
        (".".join(map(str, finding["loc"])), finding["msg"].removeprefix("Value error, "))
        for finding in error.errors()
    )
    return "; ".join(f"{where}: {what}" if where else what for where, what in findings)
