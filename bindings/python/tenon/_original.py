"""The bytes that a session was made from, for pickling it, without a second copy in memory."""

import os
import weakref
from contextlib import suppress
from pathlib import Path

from .errors import FileError

_PIECE = 1 << 30


def _version(file: int | str) -> tuple[int, ...]:
    info = os.stat(file)
    return info.st_dev, info.st_ino, info.st_size, info.st_mtime_ns


class Original:
    """Holds a file open, so that deleting it or renaming another over it loses nothing."""

    def __init__(self, content: str | bytes) -> None:
        self.path = os.path.abspath(content) if isinstance(content, str) else None
        self._bytes = content if isinstance(content, bytes) else None
        self._descriptor = -1
        self._opened: tuple[int, ...] | None = None
        if self.path and os.path.isfile(self.path):
            with suppress(OSError):  # the library says why
                self._descriptor = os.open(self.path, os.O_RDONLY)
                weakref.finalize(self, os.close, self._descriptor)
                self._opened = _version(self._descriptor)

    def confirm(self) -> None:
        """Once the model is loaded: forgets a file that may not be the one it came from."""
        with suppress(OSError):
            if self.path and _version(self.path) != self._opened:
                self._opened = None

    def read(self) -> bytes:
        if self._bytes is not None:
            return self._bytes
        if self._opened:
            size = os.fstat(self._descriptor).st_size
            offsets = range(0, size, _PIECE)
            pieces = [os.pread(self._descriptor, min(_PIECE, size - at), at) for at in offsets]
            if _version(self._descriptor) == self._opened:
                return b"".join(pieces)
        raise FileError(
            f"the session cannot be pickled, because {self.path} was written over since it was "
            "loaded; make the session from the file's bytes instead of its path"
        )


def nearest_copy(path: str | None, content: bytes) -> str | bytes:
    """Prefers the file if it is here and unchanged, since it finds its external data."""
    return path if path and os.path.isfile(path) and Path(path).read_bytes() == content else content
