"""Answers that are worked out once from something that never changes."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

Kept = TypeVar("Kept")


class Memo:
    def __init__(self) -> None:
        self._answers: dict[Hashable, Any] = {}

    def remember(self, key: Hashable, compute: Callable[[], Kept]) -> Kept:
        """The answer that is kept under `key`, computed the first time."""
        if key not in self._answers:
            self._answers[key] = compute()
        kept: Kept = self._answers[key]
        return kept

    def latest(self, name: str, inputs: object, compute: Callable[[], Kept]) -> Kept:
        """Like `remember`, for what is large: only the answer to the last inputs is kept."""
        entry = self._answers.get(name)
        if entry is None or not (entry[0] is inputs or entry[0] == inputs):
            entry = self._answers[name] = inputs, compute()
        kept: Kept = entry[1]
        return kept
