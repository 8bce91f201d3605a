"""Names that come from users and file systems, made safe to store and to print."""

import re

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_SURROGATE = re.compile(r"[\ud800-\udfff]")


def as_unicode(text: str) -> str:
    """With U+FFFD for each byte of a file's name that is not UTF-8, as in a Latin-1 name.

    Python keeps such bytes as lone surrogates, which cannot be encoded.
    """
    return _SURROGATE.sub("\ufffd", text)


def printable(text: str) -> str:
    """With control characters spelt out, so that a name cannot give orders to a terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], as_unicode(text))
