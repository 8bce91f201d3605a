"""What a result remembers of its slide."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from napari_radhical.geometry import Box


@dataclass(frozen=True)
class SlideRecord:
    """Two records are equal when their slides' content and pixel size are, wherever they lie."""

    name: str = field(compare=False)
    path: str | None = field(compare=False)  # None for an image in memory
    size_bytes: int | None
    width: int
    height: int
    mpp: float | None
    fingerprint: str | None  # None in results of formats 1 and 2
    origin: tuple[int, int] = (0, 0)
    relative_path: str | None = field(default=None, compare=False)  # from the result's folder

    @property
    def bounds(self) -> Box:
        return Box(0, 0, self.height, self.width)

    @property
    def source(self) -> str:
        """What to call the slide in a message."""
        return self.path or self.name

    @property
    def size(self) -> tuple[int, int, int | None]:
        """All that results of formats 1 and 2 know their slide by."""
        return self.width, self.height, self.size_bytes

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "path": self.path,
            "bytes": self.size_bytes,
            "fingerprint": self.fingerprint,
            "width": self.width,
            "height": self.height,
            "origin": list(self.origin),
            "relative_path": self.relative_path,
        }

    @classmethod
    def from_json(cls, fields: Mapping[str, Any], mpp: float) -> "SlideRecord":
        x, y = fields.get("origin", (0, 0))
        return cls(
            name=fields["name"],
            path=fields["path"],
            size_bytes=fields["bytes"],
            width=fields["width"],
            height=fields["height"],
            mpp=float(mpp),
            fingerprint=fields.get("fingerprint"),
            origin=(x, y),
            relative_path=fields["relative_path"],
        )
