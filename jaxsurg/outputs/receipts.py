"""Recognising an unedited output by a hash of its content, with nothing added to the file or left beside it.

The receipt is kept in two places, since either may be lost: in an extended attribute of the file, which a copy or a
bucket drops, and as an empty file in the default cache, which the user may delete.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from jaxsurg.storage import cache_folders, on_bucket

ATTRIBUTE = "user.jaxsurg.receipt"


def content_hash(path: Path) -> str:
    if on_bucket(path):
        return hashlib.sha256(path.read_bytes()).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _in_cache(receipt: str) -> Path:
    return cache_folders(None).local / "receipts" / receipt


def issue(path: Path, kind: str) -> None:
    """Notes that jaxsurg wrote this file, which is on disk. Without a receipt, replacing it takes --overwrite."""
    receipt = f"{kind}-{content_hash(path)}"
    if hasattr(os, "setxattr"):
        with suppress(OSError):
            os.setxattr(path, ATTRIBUTE, receipt.encode())
    with suppress(OSError):
        note = _in_cache(receipt)
        note.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        note.parent.mkdir(exist_ok=True)
        note.touch()


def has_receipt(path: Path, kind: str) -> bool:
    """Whether jaxsurg wrote exactly this content as an output of this kind."""
    receipt = f"{kind}-{content_hash(path)}"
    if hasattr(os, "getxattr") and not on_bucket(path):
        with suppress(OSError):
            if os.getxattr(path, ATTRIBUTE) == receipt.encode():
                return True
    return os.access(_in_cache(receipt), os.F_OK)
