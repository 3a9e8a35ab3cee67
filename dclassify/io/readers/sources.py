"""Finding the files behind a path, folder or glob, and reading ranges of their unpacked bytes."""

import lzma
import re
import threading
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from glob import has_magic
from pathlib import PurePosixPath
from typing import IO, Any, ClassVar

import fsspec
import pyarrow as pa
from dask.utils import natural_sort_key

FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".tab"), "text"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "workbook"),
    **dict.fromkeys((".parquet", ".parq", ".pq"), "parquet"),
}
ARROW_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
PACKINGS = (*ARROW_CODECS, ".xz", ".zip")
SKIP_BYTES = 1 << 24
PAUSED_STREAMS = 8


@dataclass(frozen=True)
class Source:
    """One file. `version` changes with its content, so that no cache serves an earlier one."""

    filesystem: fsspec.AbstractFileSystem
    path: str
    version: str
    stamp: str  # coarser than `version`, but the same on every host
    encoding: str | None = None

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name

    @property
    def format(self) -> str:
        return _format_of(self.path) or "text"

    def require_unchanged(self) -> None:
        """A piece may be read again hours later, and must not then come from another file."""
        if _stamp(self.filesystem, self.path) != self.stamp:
            raise ValueError(
                f"{self.name} changed after it was opened. Read it again. If workers have their "
                "own copies, make them with the same modification time (cp -p, rsync -a)."
            )

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The unpacked bytes from the start, in UTF-8 if another encoding was named."""
        with ExitStack() as stack:
            file = stack.enter_context(self.filesystem.open(self.path, "rb"))
            with self.explaining_damage():
                stream = stack.enter_context(self._unpacked(file))
                if self.encoding:
                    stream = pa.transcoding_input_stream(
                        pa.input_stream(stream, compression=None), self.encoding, "utf-8"
                    )
            yield stream

    def read_range(self, start: int, size: int) -> bytes:
        """`size` bytes from position `start` of what `open` gives."""
        if not self.encoding and not _packing_of(self.path):
            return self.filesystem.cat_file(self.path, start=start, end=start + size)
        cursor = _Cursor.resume(self, start)
        with self.explaining_damage():
            while cursor.position < start and cursor.read(min(start - cursor.position, SKIP_BYTES)):
                pass
            data = cursor.read(size)
        cursor.pause()
        return data

    @contextmanager
    def explaining_damage(self) -> Iterator[None]:
        """Turn a failure to unpack or decode into an error that names the file and the remedy."""
        try:
            yield
        except UnicodeError as error:
            raise ValueError(
                f"{self.name} is not {self.encoding or 'UTF-8'} text. Name its encoding with "
                "--encoding (such as cp1252, utf-16 or shift_jis), or save it as UTF-8. "
                "A workbook, Parquet or compressed file needs its usual name ending."
            ) from error
        except (OSError, EOFError, lzma.LZMAError, zipfile.BadZipFile, zlib.error) as error:
            if not (packing := _packing_of(self.path)):
                raise
            raise ValueError(f"{self.name} is damaged or is no {packing} file: {error}") from error

    def _unpacked(self, file: IO[bytes]) -> Any:
        packing = _packing_of(self.path)
        if packing == ".xz":
            return lzma.open(file)
        if packing == ".zip":
            archive = zipfile.ZipFile(file)
            members = [name for name in archive.namelist() if _is_visible(name) and name[-1] != "/"]
            if len(members) != 1:
                raise ValueError(f"{self.name} holds {len(members)} files, not one. Unpack it.")
            return archive.open(members[0])
        return pa.input_stream(file, compression=ARROW_CODECS[packing]) if packing else file


class _Cursor:
    """A place in a stream that cannot seek.

    Each piece of a packed file would unpack all that lies before it. Keeping the last few streams
    open lets a process go on from where an earlier piece ended.
    """

    _paused: ClassVar[list["_Cursor"]] = []
    _lock = threading.Lock()

    def __init__(self, source: Source) -> None:
        self.source, self.position = source, 0
        self._files = ExitStack()
        self._stream = self._files.enter_context(source.open())
        self._at_end = False

    @classmethod
    def resume(cls, source: Source, start: int) -> "_Cursor":
        with cls._lock:
            behind = [old for old in cls._paused if old.source == source and old.position <= start]
            if behind:
                nearest = max(behind, key=lambda old: old.position)
                cls._paused.remove(nearest)
                return nearest
        return cls(source)

    def read(self, size: int) -> bytes:
        data = read_fully(self._stream, size)
        self.position += len(data)
        self._at_end = len(data) < size
        return data

    def pause(self) -> None:
        if self._at_end:
            self._files.close()
            return
        with self._lock:
            self._paused.append(self)
            if len(self._paused) > PAUSED_STREAMS:
                self._paused.pop(0)._files.close()


def read_fully(stream: IO[bytes], size: int) -> bytes:
    """`size` bytes, and fewer only at the end. A network stream may give less than was asked."""
    chunks = []
    while size and (chunk := stream.read(size)):
        chunks.append(chunk)
        size -= len(chunk)
    return b"".join(chunks)


def find_sources(
    address: str, encoding: str | None, storage_options: Mapping[str, Any] | None
) -> tuple[list[Source], str]:
    """The files at an address, with part-2 before part-10, and the folder that they lie under."""
    filesystem, path = fsspec.core.url_to_fs(address, **(storage_options or {}))
    if filesystem.isfile(path):
        root, paths = str(PurePosixPath(path).parent), [path]
    elif filesystem.isdir(path):
        root, paths = path, _tables_under(filesystem, path, address)
    elif has_magic(path):
        root = re.split(r"/[^/]*[*?\[]", path)[0]
        paths = [found for found in filesystem.glob(path) if filesystem.isfile(found)]
        paths = [found for found in paths if _is_visible(found.removeprefix(root))]
    elif filesystem.exists(path):
        raise ValueError(f"{address} is a pipe or device. Save the table as a file first.")
    else:
        raise FileNotFoundError(f"There is no file {address}.{_similar_file(filesystem, path)}")
    if not paths:
        raise FileNotFoundError(f"No file matches {address}.")
    paths.sort(key=natural_sort_key)
    sources = [
        Source(filesystem, path, str(filesystem.ukey(path)), _stamp(filesystem, path), encoding)
        for path in paths
    ]
    if len(examples := {source.format: source.name for source in sources}) > 1:
        raise ValueError(
            f"{address} holds files of several formats ({', '.join(examples.values())}). "
            "Choose one with a pattern such as '*.csv'."
        )
    return sources, root


def _stamp(filesystem: fsspec.AbstractFileSystem, path: str) -> str:
    """The size, and an object store's tag or else the second of the last change."""
    info = filesystem.info(path)
    second = int(info["mtime"]) if isinstance(info.get("mtime"), int | float) else None
    return f"{info['size']} {info.get('ETag') or info.get('etag') or second}"


def _tables_under(filesystem: fsspec.AbstractFileSystem, folder: str, address: str) -> list[str]:
    paths = [path for path in filesystem.find(folder) if _is_visible(path.removeprefix(folder))]
    if tables := [path for path in paths if _format_of(path)]:
        return tables
    raise FileNotFoundError(
        f"The folder {address} holds no CSV, TSV, Excel or Parquet file. "
        "Name other files with a pattern such as '*.txt'."
    )


def _similar_file(filesystem: fsspec.AbstractFileSystem, path: str) -> str:
    wish = PurePosixPath(path)
    try:
        names = [PurePosixPath(name).name for name in filesystem.ls(str(wish.parent), detail=False)]
    except (OSError, ValueError):
        return ""
    return "".join(f" Did you mean {name}?" for name in get_close_matches(wish.name, names, 1, 0.8))


def _is_visible(relative_path: str) -> bool:
    """False for what tools leave beside tables: _SUCCESS, .crc files, Excel's ~$ locks."""
    return not any(part.startswith((".", "_", "~$")) for part in relative_path.split("/"))


def _packing_of(path: str) -> str | None:
    suffix = PurePosixPath(_without_query(path)).suffix
    return suffix if suffix in PACKINGS else None


def _format_of(path: str) -> str | None:
    name = _without_query(path).removesuffix(_packing_of(path) or "")
    return FORMATS.get(PurePosixPath(name).suffix)


def _without_query(path: str) -> str:
    return (path.partition("?")[0] if "://" in path else path).lower()
