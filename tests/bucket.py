"""A stand-in for a bucket, at standin://. Like a real one it has whole objects only: no folders, appends or renames."""

import io
import os
import uuid
from pathlib import Path
from urllib.parse import quote, unquote

import fsspec
import upath.registry
from upath.implementations.cloud import CloudPath

from jaxsurg.storage import as_path, copy


class Upload(io.BytesIO):
    def __init__(self, target):
        super().__init__()
        self.target = target

    def close(self):
        if not self.closed:
            (scratch := self.target.with_name(f"upload-{uuid.uuid4().hex}")).write_bytes(self.getvalue())
            scratch.replace(self.target)
        super().close()


class StandIn(fsspec.AbstractFileSystem):
    """Keeps its objects in the folder $STANDIN, so that several processes see them."""

    protocol = "standin"

    def _object(self, path):
        return Path(os.environ["STANDIN"], "key-" + quote(self._strip_protocol(path), safe=""))

    def info(self, path, **_):
        path = self._strip_protocol(path)
        try:
            stat = self._object(path).stat()
        except FileNotFoundError:
            self.ls(path)
            return {"name": path, "size": 0, "type": "directory"}
        return {"name": path, "size": stat.st_size, "type": "file", "generation": stat.st_mtime_ns}

    def ls(self, path, detail=True, **_):
        prefix = self._strip_protocol(path) + "/"
        keys = [unquote(file.name[4:]) for file in Path(os.environ["STANDIN"]).glob("key-*")]
        below = [key.removeprefix(prefix).partition("/") for key in keys if key.startswith(prefix)]
        kinds = {prefix + name: "directory" if slash else "file" for name, slash, _ in below}
        if not kinds and prefix.count("/") > 1:
            raise FileNotFoundError(path)
        return [{"name": name, "size": 0, "type": kind} for name, kind in kinds.items()] if detail else list(kinds)

    def _open(self, path, mode="rb", **_):
        assert mode in ("rb", "wb"), f"a bucket cannot open {path} as {mode}"
        return Upload(self._object(path)) if mode == "wb" else io.BytesIO(self._object(path).read_bytes())

    def pipe_file(self, path, value, mode="overwrite", **_):
        if mode == "overwrite":
            return super().pipe_file(path, value)
        with self._object(path).open("xb") as file:
            file.write(value)

    def _rm(self, path):
        self._object(path).unlink()

    def mkdir(self, path, **_):
        raise AssertionError(f"making the folder {path} would try to create a bucket")


class StandInPath(CloudPath):
    __slots__ = ()


def register():
    fsspec.register_implementation("standin", StandIn, clobber=True)
    upath.registry.register_implementation("standin", StandInPath, clobber=True)


def upload(folder, url):
    target = as_path(url)
    for file in filter(Path.is_file, folder.rglob("*")):
        copy(file, target / file.relative_to(folder).as_posix())
    return url
