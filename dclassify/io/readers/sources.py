"""One file: its format, and ranges of its unpacked bytes."""

import io
import lzma
import re
import threading
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import IO, Any, ClassVar

import fsspec
import pyarrow as pa

from dclassify.io.files import hiding_secrets, without_secrets

FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".tab"), "text"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "workbook"),
    **dict.fromkeys((".parquet", ".parq", ".pq"), "parquet"),
    **dict.fromkeys((".feather", ".arrow", ".arrows", ".ipc"), "arrow"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "json"),
    **dict.fromkeys((".libsvm", ".svm", ".svmlight"), "libsvm"),
    **{".orc": "orc", ".arff": "arff"},
}
# How a file begins, for those whose names do not tell.
BINARY_SIGNATURES = {
    "parquet": rb"PAR1[\x15\x19]",
    "arrow": rb"ARROW1\0|FEA1\0|\xff{4}",
    "orc": rb"(?s)ORC.{0,8}[\0\x02-\x08]",
    "Avro": rb"Obj\x01",
    "SQLite": rb"SQLite format 3\0",
    "DuckDB": rb"(?s).{8}DUCK",
    "HDF5": rb"\x89HDF",
    "NumPy": rb"\x93NUMPY",
    "pickle": rb"\x80[\x02-\x05]",
    "R": rb"RD[XA]\d\n|X\n\0{3}",
    "SAS": rb"\0{12}\xc2\xea",
    "SPSS": rb"\$FL[23]@",
    "Stata": rb"<stata_dta>|[\x71-\x73][\x01\x02]\x01\0",
}
TEXT_SIGNATURES = {
    "XML or HTML": rb"(?i)\s*<(?:\?xml|!doctype|html|table)\b",
    "arff": rb"(?i)(?:\s|%.*)*+@relation\s",
    "json": rb'\s*(?:\[\s*)?\{\s*"[^"]*"\s*:',
    # A value of two digits may be the minutes of a time.
    "libsvm": rb"(?:\s|#.*)*+[-+.\deE]+(?:[ \t]+(?:qid:\d+|\d+:\d\d))*"
    rb"[ \t]+\d+:(?!\d\d\s)[-+.\deE]+\s",
}
ARROW_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
PACKINGS = (*ARROW_CODECS, ".xz", ".zip")
SIGNATURE_BYTES = 1 << 16
SKIP_BYTES = 1 << 24
PAUSED_STREAMS = 8


@dataclass(frozen=True)
class Source:
    """One file. `version` changes with its content, so that no cache serves an earlier one."""

    filesystem: fsspec.AbstractFileSystem
    path: str
    name: str  # for messages
    size: int | None
    version: str
    stamp: str  # coarser than `version`, but the same on every host
    format: str = "text"
    packing: str = ""
    encoding: str | None = None
    keys: tuple[tuple[str, Any], ...] = ()  # constant columns, from folders named key=value
    schema: pa.Schema | None = field(default=None, compare=False)  # of the dataset that it is in
    content: bytes | None = field(default=None, compare=False, repr=False)  # if on no disk

    @property
    def can_seek(self) -> bool:
        return not (self.packing or self.encoding or self.size is None)

    def require_unchanged(self) -> None:
        """A piece may be read again hours later, and must not then come from another file."""
        with hiding_secrets(self.path):
            if self.content is None and _stamp(self.filesystem.info(self.path)) != self.stamp:
                raise ValueError(
                    f"{self.name} changed after it was opened. Read it again. If workers have "
                    "their own copies, give them the same modification time (cp -p, rsync -a)."
                )

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The unpacked bytes from the start, in UTF-8 if another encoding was named."""
        if self.content is not None:
            yield io.BytesIO(self.content)
            return
        with hiding_secrets(self.path), ExitStack() as stack:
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
        if self.can_seek:
            with hiding_secrets(self.path):
                data = self.filesystem.cat_file(self.path, start=start, end=start + size)
            return data[start : start + size] if len(data) > size else data  # some servers send all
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
                "A compressed file needs its usual name ending."
            ) from error
        except (OSError, EOFError, lzma.LZMAError, zipfile.BadZipFile, zlib.error) as error:
            if not self.packing:
                raise
            raise ValueError(
                f"{self.name} is damaged or is no {self.packing} file: {error}"
            ) from error

    def _unpacked(self, file: IO[bytes]) -> Any:
        if self.packing == ".xz":
            return lzma.open(file)
        if self.packing == ".zip":
            archive = zipfile.ZipFile(file)
            members = [name for name in archive.namelist() if is_visible(name) and name[-1] != "/"]
            if len(members) != 1:
                raise ValueError(f"{self.name} holds {len(members)} files, not one. Unpack it.")
            return archive.open(members[0])
        return pa.input_stream(file, ARROW_CODECS[self.packing]) if self.packing else file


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


def make_source(
    filesystem: fsspec.AbstractFileSystem, path: str, name: str, **known: Any
) -> Source:
    """The file as it is now. Unless `known`, its name and first bytes give its format."""
    info = filesystem.info(path)
    source = Source(filesystem, path, name, info["size"], repr(info), _stamp(info), **known)
    if "format" in known or source.size == 0:
        return source
    ending, packing = name_endings(path)
    found = FORMATS.get(ending)
    if found in (None, "text") or (packing and found not in TEXT_SIGNATURES):
        head = replace(source, encoding=None).read_range(0, 16)
        if binary := _first_match(BINARY_SIGNATURES, head):
            found, packing = binary, ""
        elif head.startswith(b"\x1f\x8b"):
            packing = ".gz"
        elif not packing and head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            found = "workbook"
    if found in (*BINARY_SIGNATURES, "workbook"):
        if packing:
            raise ValueError(f"{name} is a compressed {found} file. Unpack it.")
        return replace(source, format=found, encoding=None)
    if packing == ".snappy":
        raise ValueError(f"{name} is text that Hadoop packed with Snappy. Unpack it.")
    source = replace(source, packing={".gzip": ".gz", ".zstd": ".zst"}.get(packing, packing))
    if found is None:
        with source.open() as stream, source.explaining_damage():
            head = read_fully(stream, SIGNATURE_BYTES).removeprefix(b"\xef\xbb\xbf")
        found = _first_match(TEXT_SIGNATURES, head)
    return replace(source, format=found or "text")


def name_endings(path: str) -> tuple[str, str]:
    """The endings that tell the format and the packing: ".csv" and ".gz". Either may be empty."""
    name = PurePosixPath(without_secrets(path).lower())
    if name.suffix in (*PACKINGS, ".gzip", ".snappy", ".zstd"):
        return PurePosixPath(name.stem).suffix, name.suffix
    return name.suffix, ""


def is_visible(relative_path: str) -> bool:
    """False for what tools leave beside tables: _SUCCESS, .crc files, Excel's ~$ locks."""
    return not any(re.match(r"\.|~\$|_[^=]*$", part) for part in relative_path.split("/"))


def _first_match(signatures: Mapping[str, bytes], head: bytes) -> str | None:
    return next((name for name, signature in signatures.items() if re.match(signature, head)), None)


def _stamp(info: Mapping[str, Any]) -> str:
    """The size, and an object store's tag or else the second of the last change."""
    second = int(info["mtime"]) if isinstance(info.get("mtime"), int | float) else None
    return f"{info['size']} {info.get('ETag') or info.get('etag') or second}"
