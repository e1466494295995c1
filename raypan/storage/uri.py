"""Files and folders, on a disk or at any URI that pyarrow opens."""

import json
import os
import posixpath
import re
import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from tempfile import NamedTemporaryFile
from typing import Any, Self
from urllib.parse import unquote, urlsplit

import pyarrow as pa
from pyarrow.fs import FileInfo, FileSelector, FileSystem, FileType, LocalFileSystem, copy_files

from raypan.storage import gcs, s3
from raypan.storage.listing import Entry, in_store, on_disk, walk
from raypan.utils.errors import UserError, disk_full, first_line
from raypan.utils.pipeline import prefetched

_SCHEME = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]+://")
_STRAY_PERCENT = re.compile(r"%(?![0-9a-fA-F]{2})")
_LARGEST_RECORD = 2**30
_RANGES_AT_ONCE = 16
_LARGEST_COPY = 5 * 10**9  # That S3 makes in one request.


@cache
def _filesystem(root: str) -> FileSystem:
    return FileSystem.from_uri(root)[0] if root else LocalFileSystem()


def _decoded(path: str) -> str:
    """`a%20b` may be a URI's way to say `a b`. `100%` and `50%de` can only mean themselves."""
    with suppress(UnicodeDecodeError):
        return path if _STRAY_PERCENT.search(path) else unquote(path, errors="strict")
    return path


def json_bytes(value: Any) -> bytes:
    return json.dumps(value, indent=2, allow_nan=False).encode() + b"\n"


@dataclass(frozen=True, order=True)
class Uri:
    """An absolute location, so it means the same in every process."""

    path: str
    root: str = ""  # What opens the file system: scheme, bucket and options. Empty for a disk.

    @classmethod
    def of(cls, where: "str | os.PathLike[str] | Uri") -> "Uri":
        if isinstance(where, Uri):
            return where
        text = os.fspath(where)
        if not _SCHEME.match(text):
            return cls(os.path.abspath(os.path.expanduser(text)))
        parts = urlsplit(text, allow_fragments=False)
        root = "" if parts.scheme == "file" else parts._replace(path="").geturl()
        try:
            top = FileSystem.from_uri(root)[1] if root else ""
            literal, decoded = (
                cls((top + path).rstrip("/"), root) for path in (parts.path, _decoded(parts.path))
            )
            return literal if literal == decoded or literal.exists() else decoded
        except (pa.ArrowException, OSError) as error:
            cause = first_line(error).replace(text, "it")
            raise UserError(f"{parts.scheme}://…{parts.path}: cannot be opened: {cause}") from None

    def __str__(self) -> str:
        """Return the location for people, without the URI's credentials and options."""
        return f"{urlsplit(self.root).scheme}://{self.path}" if self.root else self.path

    def __repr__(self) -> str:
        return f"Uri({str(self)!r})"

    def __truediv__(self, name: str) -> Self:
        return replace(self, path=posixpath.join(self.path, name))

    @property
    def fs(self) -> FileSystem:
        return _filesystem(self.root)

    @property
    def is_local(self) -> bool:
        return not self.root

    @property
    def store(self) -> str:
        """Return `s3`, `gs` or another scheme, or nothing for a disk."""
        return self.root.partition(":")[0].replace("gcs", "gs")

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def parent(self) -> Self:
        return replace(self, path=posixpath.dirname(self.path))

    @property
    def real(self) -> Self:
        """Return the location with every link followed."""
        return replace(self, path=os.path.realpath(self.path)) if self.is_local else self

    @property
    def _native(self) -> str | bytes:
        """pyarrow takes a name that is not UTF-8 only as bytes."""
        return os.fsencode(self.path) if self.is_local else self.path

    def holds(self, other: "Uri") -> bool:
        """Return whether that is this place, or lies inside it, by whatever links."""
        return f"{other.real}/".startswith(f"{str(self.real).rstrip('/')}/")

    def is_link(self) -> bool:
        return self.is_local and os.path.islink(self.path)

    def info(self) -> FileInfo:
        if self.store == "gs" and "/" not in self.path:  # A role for objects may not see a bucket.
            return FileInfo(self.path, FileType.Directory)
        try:
            return self.fs.get_file_info([self._native])[0]
        except OSError as error:
            is_denied = self.store == "s3" and "ACCESS_DENIED" in str(error)
            kind = s3.type_by_listing(self.root, self.fs.region, self.path) if is_denied else None
            if kind is None:
                raise
            return FileInfo(self.path, kind)

    def entry(self) -> Entry:
        return on_disk(self.path) if self.is_local else in_store(self.info())

    def exists(self) -> bool:
        return bool(self.info().type != FileType.NotFound)

    def is_folder(self) -> bool:
        return bool(self.info().type == FileType.Directory)

    def existing(self) -> Self:
        if not self.exists():
            cause = "is a link that leads nowhere" if self.is_link() else "no such file or folder"
            raise UserError(f"{self}: {cause}")
        return self

    def files(self, recursive: bool = False) -> list[str]:
        """Return the files in this folder, as sorted relative paths, without hidden ones."""
        return [name for name in self.listing(recursive) if "/." not in f"/{name}"]

    def listing(self, recursive: bool = False) -> dict[str, Entry]:
        """Return every file in this folder, by its relative path, sorted."""
        return {name: each for name, each in self.entries(recursive).items() if each.is_file}

    def entries(self, recursive: bool = False) -> dict[str, Entry]:
        """Return the `listing`, with what is neither a file nor a folder, such as a broken link."""
        if self.is_local:
            found = walk(self.path, recursive)
        else:
            selector = FileSelector(self.path, allow_not_found=True, recursive=recursive)
            found = (in_store(each) for each in self.fs.get_file_info(selector) if each.is_file)
        above = len(self.path.rstrip("/")) + 1
        return {each.path[above:]: each for each in sorted(found, key=lambda each: each.path)}

    def children(self) -> list[str]:
        """Return the names of this folder's files and folders, hidden ones too, sorted."""
        with suppress(FileNotFoundError, NotADirectoryError):
            if self.is_local:
                return sorted(os.listdir(self.path))
            # On Google's store, pyarrow lists only those subfolders that it made itself.
            selector = FileSelector(self.path, allow_not_found=True, recursive=self.store == "gs")
            inside = (each.path[len(self.path) + 1 :] for each in self.fs.get_file_info(selector))
            return sorted({path.partition("/")[0] for path in inside} - {""})
        return []

    def open(self) -> pa.NativeFile:
        """Open the file for reading at any place."""
        if self.store == "gs" and (info := self.info()).is_file:
            return pa.PythonFile(gcs.RangeReader(self.root, self.path, info.size), "r")
        return self.fs.open_input_file(self._native)

    def stream(self) -> pa.NativeFile:
        """Open the file for reading from its start."""
        return self.fs.open_input_stream(self._native, compression=None)

    def read(self) -> bytes:
        with self.stream() as file:
            return bytes(file.read())

    def read_ranges(self, ranges: Sequence[tuple[int, int]]) -> list[bytes]:
        """Return the bytes from each start to its stop. A store gets several requests at once."""
        if self.store == "gs":
            read = partial(gcs.read_range, self.root, self.path)
            return list(prefetched(lambda each: read(*each), ranges, _RANGES_AT_ONCE))
        with self.open() as file:

            def read_one(span: tuple[int, int]) -> bytes:
                return bytes(file.read_at(span[1] - span[0], span[0]))

            if self.is_local:
                return list(map(read_one, ranges))
            return list(prefetched(read_one, ranges, _RANGES_AT_ONCE))

    def read_json(self, content: bytes | None = None) -> Any:
        """Parse the file as JSON, or its `content` if the caller has that."""
        try:
            return json.loads(self.read() if content is None else content)
        except json.JSONDecodeError as error:
            raise UserError(f"{self}:{error.lineno}: not valid JSON: {error.msg}") from None
        except UnicodeDecodeError:
            raise UserError(f"{self}: not valid JSON: it is not UTF-8") from None

    def json_object(self) -> dict[str, Any]:
        """Return the file's JSON object, or else {}: a user's file may have a manifest's name."""
        try:
            content = self.read_json() if 0 < (self.entry().size or 0) < _LARGEST_RECORD else {}
        except (FileNotFoundError, UserError, RecursionError):
            return {}
        return content if isinstance(content, dict) else {}

    @contextmanager
    def writing(self) -> Iterator[pa.NativeFile]:
        """Open a file for writing that appears whole, or not at all."""
        with self.minding_space(), self._drafted() if self.is_local else self._uploaded() as file:
            yield file

    @contextmanager
    def minding_space(self) -> Iterator[None]:
        """Turn a full disk into a `UserError` that names this place."""
        try:
            yield
        except OSError as error:
            if cause := disk_full(error):
                raise UserError(f"{self}: cannot be written: {cause}") from None
            raise

    @contextmanager
    def _drafted(self) -> Iterator[pa.NativeFile]:
        draft = self.parent / f".{uuid.uuid4().hex}.draft"
        os.makedirs(self.parent.path, exist_ok=True)
        try:
            with pa.OSFile(draft._native, "wb") as file, open(draft.path) as same:
                yield file
                os.fsync(same)  # Or a host that loses power could keep the name and not the bytes.
            os.replace(draft.path, self.path)
        finally:
            with suppress(OSError):
                os.remove(draft.path)

    @contextmanager
    def _uploaded(self) -> Iterator[pa.NativeFile]:
        """pyarrow completes an upload that an error cuts short, so only a whole file goes up."""
        with NamedTemporaryFile() as draft:
            with Uri(draft.name).minding_space(), pa.OSFile(draft.name, "wb") as file:
                yield file
            copy_files(draft.name, self.path, destination_filesystem=self.fs)

    def move(self, target: "Uri") -> None:
        """Move the file within one store. The target appears whole."""
        with target.minding_space():
            if self.is_local:
                os.makedirs(target.parent.path, exist_ok=True)
                os.replace(self.path, target.path)
            elif (self.info().size or 0) <= _LARGEST_COPY:
                self.fs.move(self.path, target.path)
            else:
                with target.writing() as sink, self.open() as content:
                    shutil.copyfileobj(content, sink, 2**24)
                self.remove()

    @contextmanager
    def scratch(self) -> Iterator[Self]:
        """Make a hidden folder in this one for a while, which every node can reach."""
        folder = self / f".work-{uuid.uuid4().hex[:12]}"
        folder.make()
        try:
            yield folder
        finally:
            with suppress(OSError):
                folder.remove()

    def make(self) -> None:
        """Create this folder and its parents."""
        shown = self.parent if self.name.startswith(".") else self  # The one that the user named.
        try:
            with shown.minding_space():
                if self.store == "s3":
                    s3.make_folder(self.root, self.fs.region, self.path)
                elif self.store == "gs":
                    gcs.make_folder(self.root, self.path)
                else:
                    self.fs.create_dir(self._native)
        except OSError as error:
            raise UserError(f"{shown}: cannot be written to: {first_line(error)}") from None

    def write(self, content: bytes) -> None:
        with self.writing() as file:
            file.write(content)

    def write_json(self, value: Any) -> None:
        self.write(json_bytes(value))

    def remove(self) -> None:
        with suppress(FileNotFoundError):
            if self.is_folder():
                self.fs.delete_dir(self._native)
            elif self.exists():
                self.fs.delete_file(self._native)

    def remove_if_empty(self) -> None:
        if self.is_local:
            with suppress(OSError):
                os.rmdir(self.path)
        elif self.is_folder() and not self.children():
            self.remove()
