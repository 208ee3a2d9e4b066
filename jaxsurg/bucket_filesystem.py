"""A bucket's file system, wrapped so that a failed request is never mistaken for an answer.

The client libraries retry a request that is throttled. Once they give up, each raises errors of its own, and fsspec's
`isdir`, `isfile` and `glob` turn those into "there is no such file". A run would then miss its own checkpoints.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fsspec import AbstractFileSystem

from jaxsurg.errors import NO_ROOM, BucketError

ANSWERS = (FileNotFoundError, FileExistsError, IsADirectoryError, NotADirectoryError)
"""The errors that tell something about a file, and not about the connection."""

# gcsfs logs a traceback before it raises. Without any handler, Python would print it above our message.
logging.getLogger("gcsfs").addHandler(logging.NullHandler())


class StrictFileSystem(AbstractFileSystem):
    """Passes each request on to `client`, and raises `BucketError` if it fails."""

    cachable = False

    def __init__(self, client: AbstractFileSystem, protocol: str) -> None:
        super().__init__()
        self._client, self.protocol, self.root_marker = client, protocol, client.root_marker

    @contextmanager
    def _reporting_failure(self, path: str, action: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if isinstance(error, ANSWERS) or getattr(error, "errno", None) in NO_ROOM:
                raise
            raise BucketError(
                f"{self.protocol}://{path} could not be {action}: {str(error) or type(error).__name__}. Finished work "
                "is kept, so run the same command again once the bucket can be reached."
            ) from error

    def _strip_protocol(self, path: str) -> str:
        return self._client._strip_protocol(path)

    def _type_of(self, path: str) -> str | None:
        try:
            return self.info(path)["type"]
        except FileNotFoundError:
            return None

    def exists(self, path: str, **_: Any) -> bool:
        return self._type_of(path) is not None

    def isdir(self, path: str) -> bool:
        return self._type_of(path) == "directory"

    def isfile(self, path: str) -> bool:
        return self._type_of(path) == "file"

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        with self._reporting_failure(path, "looked up"):
            return self._client.info(path)

    def ls(self, path: str, detail: bool = True, **_: Any) -> list[Any]:
        with self._reporting_failure(path, "listed"):
            return self._client.ls(path, detail=detail)

    def cat_file(self, path: str, start: int | None = None, end: int | None = None, **_: Any) -> bytes:
        """A file that is opened for reading fetches its blocks through this too."""
        with self._reporting_failure(path, "read"):
            return self._client.cat_file(path, start=start, end=end)

    def get_file(self, path: str, local_path: str, **_: Any) -> None:
        with self._reporting_failure(path, "read"):
            self._client.get_file(path, local_path)

    def put_file(self, local_path: str, path: str, **_: Any) -> None:
        with self._reporting_failure(path, "written"):
            self._client.put_file(local_path, path)

    def pipe_file(self, path: str, value: bytes, mode: str = "overwrite", **_: Any) -> None:
        """With the mode "create", the write is conditional, and raises `FileExistsError` if the file exists."""
        try:
            with self._reporting_failure(path, "written"):
                self._client.pipe_file(path, value, mode=mode)
        except BucketError as error:
            # Stores that copy S3's interface report a failed condition in ways that s3fs does not recognise.
            if mode == "create" and self.exists(path):
                raise FileExistsError(path) from error
            raise

    def rm_file(self, path: str) -> None:
        with self._reporting_failure(path, "deleted"):
            self._client.rm_file(path)

    def _open(self, path: str, mode: str = "rb", **options: Any) -> Any:
        if mode != "rb":
            return self._client.open(path, mode)
        return super()._open(path, mode, **options)
