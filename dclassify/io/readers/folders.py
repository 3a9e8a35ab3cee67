"""The files behind an address: a file, a folder as Spark and Hive write it, or a glob."""

import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from glob import has_magic
from urllib.parse import unquote

import fsspec
from dask.utils import natural_sort_key
from fsspec.implementations.local import LocalFileSystem

from dclassify.io.files import hiding_secrets, without_secrets
from dclassify.io.readers.delta import delta_sources
from dclassify.io.readers.names import folded
from dclassify.io.readers.options import ReadOptions
from dclassify.io.readers.sources import FORMATS, Source, is_visible, make_source, name_endings

NULL_FOLDER = "__HIVE_DEFAULT_PARTITION__"


def find_sources(addresses: Sequence[str], options: ReadOptions) -> list[Source]:
    """The files of one table, in the order of the addresses, and with part-2 before part-10."""
    sources: list[Source] = []
    for address in addresses:
        with hiding_secrets(address):
            sources += _sources_at(address, options, is_alone=len(addresses) == 1)
    filled = [source for source in sources if source.size != 0]
    if not filled:
        raise ValueError(f"{without_secrets(addresses[0])} is empty.")
    if len(examples := {source.format: source.name for source in filled}) > 1:
        raise ValueError(
            f"The table has files of several formats ({', '.join(examples.values())}). "
            "Choose one with a pattern such as '*.csv'."
        )
    return filled


def list_files(filesystem: fsspec.AbstractFileSystem, path: str) -> tuple[list[str], str]:
    """The files that a path takes in, and the folder that they lie under."""
    if filesystem.isfile(path):
        return [path], posixpath.dirname(path)
    if filesystem.isdir(path):
        return _tables_under(filesystem, path), path.rstrip("/")
    if not has_magic(path):
        return [], path
    root = re.split(r"(?:^|/)[^/]*[*?\[]", path)[0]
    found = [each for each in filesystem.glob(path) if is_visible(each.removeprefix(root))]
    files = [each for each in found if filesystem.isfile(each)]
    # "**" gives folders beside their files, and "*" may give a folder of other things.
    folders = [each for each in set(found).difference(files) if not files or _keys(each, "")]
    files += [file for folder in folders for file in _tables_under(filesystem, folder)]
    return list(dict.fromkeys(files)), root


def is_input(output: str, address: str) -> bool:
    """Whether writing `output` would replace a file that `address` names or takes in."""
    # The last link of a chained address is where the bytes lie.
    (system, target), (other, path) = (
        fsspec.core.url_to_fs(each.rpartition("::")[2] if "://" in each else each)
        for each in (output, address)
    )
    if isinstance(system, LocalFileSystem) and isinstance(other, LocalFileSystem):
        if not system.exists(target):
            return os.path.realpath(target) == os.path.realpath(path)
        return any(os.path.samefile(target, file) for file in list_files(other, path)[0])  # noqa: PTH121
    hosts = {getattr(each, "host", None) for each in (system, other)}
    if type(system) is not type(other) or len(hosts) > 1:
        return False
    files = [path, *(list_files(other, path)[0] if system.exists(target) else ())]
    return _plain(target) in map(_plain, files)


def _plain(path: str) -> str:
    return posixpath.normpath(without_secrets(path)).lstrip("/")


def _sources_at(address: str, options: ReadOptions, is_alone: bool) -> list[Source]:
    filesystem, path = fsspec.core.url_to_fs(address, **(options.storage_options or {}))
    paths, root = list_files(filesystem, path)
    if paths != [path] and (live := _lake_sources(filesystem, paths, root, options)) is not None:
        return live
    # Keys above the address are the same in all its files, and count only if they are asked for.
    wanted = [*options.expected, *options.columns, *options.categorical, *options.numeric]
    wanted += [condition.column for each in options.filters for condition in each]
    wanted += options.schema.target_names if options.schema else ()
    asked = set(map(folded, wanted))
    top = _table_folder(root) if not is_alone or not filesystem.exists(path) else root
    sources = []
    for file in sorted(paths, key=natural_sort_key):
        folder = posixpath.dirname(file)
        keys = {key: value for key, value in _keys(top, "").items() if folded(key) in asked}
        keys |= _keys(folder, top)
        name = without_secrets(file).removeprefix(without_secrets(top)).lstrip("/")
        known = {"encoding": options.encoding, "keys": tuple(keys.items())}
        sources.append(make_source(filesystem, file, name, **known))
    if filesystem.isdir(path):  # a text such as README lies beside the parts, which are numbered
        sources = [each for each in sources if each.format != "text" or _may_be_part(each.path)]
    if not sources:
        raise _not_found(filesystem, path, without_secrets(address))
    return sources


def _lake_sources(
    filesystem: fsspec.AbstractFileSystem, paths: list[str], root: str, options: ReadOptions
) -> list[Source] | None:
    """A lake's folder also holds files that were replaced. Only its log tells which count."""
    folders = sorted({_table_folder(posixpath.dirname(path)) for path in paths} | {root})
    above = {posixpath.dirname(folder) for folder in folders if folder.endswith("/data")}
    for folder in [*folders, *above]:
        if filesystem.isdir(f"{folder}/.hoodie") or (
            filesystem.isdir(f"{folder}/metadata")
            and filesystem.glob(f"{folder}/metadata/*.metadata.json")
        ):
            raise ValueError(
                f"{without_secrets(folder)} is an Iceberg or Hudi table, which may hold replaced "
                "rows. Export it as Parquet, or pass it as an Arrow stream."
            )
    lakes = [folder for folder in folders if filesystem.isdir(f"{folder}/_delta_log")]
    if not lakes:
        return None
    if len(lakes) > 1 or not all(path.startswith(f"{lakes[0]}/") for path in paths):
        raise ValueError(
            f"{without_secrets(lakes[0])} is a Delta table among other files. Name it by itself."
        )
    return delta_sources(filesystem, lakes[0], set(paths), options.storage_options)


def _tables_under(filesystem: fsspec.AbstractFileSystem, folder: str) -> list[str]:
    paths = list(_walk(filesystem, folder, {os.path.realpath(folder)}))
    endings = {path: name_endings(path)[0] for path in paths}
    tables = [path for path in paths if _may_be_part(path) or not endings[path]]
    # Beside tables of another format, a .json file describes them.
    others = [path for path in tables if endings[path] != ".json"]
    return others if any(map(_may_be_part, others)) else tables


def _walk(filesystem: fsspec.AbstractFileSystem, folder: str, seen: set[str]) -> Iterator[str]:
    """The visible files below a folder, those behind links too, which fsspec does not follow."""
    for path, info in filesystem.find(folder, withdirs=True, detail=True).items():
        if not is_visible(path.removeprefix(folder)) or path.rstrip("/") == folder.rstrip("/"):
            continue
        if info.get("islink") and filesystem.isdir(path):
            behind = os.path.realpath(path)
            if not any(f"{behind}/".startswith(f"{each}/") for each in seen):
                seen.add(behind)
                yield from _walk(filesystem, path, seen)
        elif info["type"] == "file" or info.get("islink"):
            yield path


def _may_be_part(path: str) -> bool:
    ending, name = name_endings(path)[0], posixpath.basename(path)
    return ending in FORMATS or bool(re.match(r"part-" if ending else r".*\d", name))


def _table_folder(folder: str) -> str:
    """The nearest folder, from this one upwards, that is not named key=value."""
    return re.sub(r"(?:/[^/=]+=[^/]*)+$", "", folder)


def _keys(folder: str, top: str) -> dict[str, str | None]:
    """The keys of the folders below `top` or, with none, of those in which the path ends."""
    below = folder.removeprefix(top or _table_folder(folder))
    pairs = re.findall(r"([^/=]+)=([^/]*)", below)
    return {
        unquote(key): None if text in (NULL_FOLDER, "") else unquote(text) for key, text in pairs
    }


def _not_found(filesystem: fsspec.AbstractFileSystem, path: str, shown: str) -> Exception:
    if filesystem.isdir(path):
        return FileNotFoundError(
            f"The folder {shown} holds no file that is named as a table is. "
            "Name its files with a pattern such as '*.txt'."
        )
    if filesystem.exists(path):
        return ValueError(f"{shown} is a pipe or device. Save the table as a file first.")
    if has_magic(shown):
        return FileNotFoundError(f"No file matches {shown}.")
    folder, wish = posixpath.split(without_secrets(path))
    try:
        names = list(map(posixpath.basename, filesystem.ls(folder, detail=False)))
    except (OSError, ValueError):
        names = []
    hint = "".join(f" Did you mean {name}?" for name in get_close_matches(wish, names, 1, 0.8))
    return FileNotFoundError(f"There is no file {shown}.{hint}")
