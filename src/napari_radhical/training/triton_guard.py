"""Keeps torch's optimisers from loading Triton, which nothing here uses.

Triton comes with torch's default Linux build. Loading it crashes a process that already draws with
Mesa's OpenGL, as the viewer may.
"""

import importlib
import sys


def prepare_optimisers() -> None:
    """An optimiser imports torch's compiler, which looks for Triton once, as it is imported."""
    if "triton" in sys.modules:
        return
    sys.modules["triton"] = None  # type: ignore[assignment]  # Python's mark for "not installed".
    try:
        importlib.import_module("torch._dynamo")
    finally:
        del sys.modules["triton"]
