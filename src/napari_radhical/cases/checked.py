"""A base for the parts of a case, which users change by assignment."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ConfigDict, ValidationError

from napari_radhical.errors import RadhicalError, explain


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise RadhicalError(f"Invalid value. {explain(error).rstrip('.')}.") from error


class Checked(BaseModel):
    """Every value is checked as it is given, so what cannot be saved can never be held."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, validate_assignment=True)

    if not TYPE_CHECKING:  # mypy would take these for leave to give any field.

        def __init__(self, **fields: Any) -> None:
            with _explained():
                super().__init__(**fields)

        def __setattr__(self, name: str, value: Any) -> None:
            with _explained():
                super().__setattr__(name, value)

    def __eq__(self, other: object) -> bool:
        return self is other

    def __hash__(self) -> int:
        return id(self)
