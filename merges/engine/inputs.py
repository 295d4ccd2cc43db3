"""Input files on any storage, and their grouping into shards and batches by name."""

import glob
import os
import re
import stat
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from merges.engine.exceptions import MergeError

MAX_SHARDS = 10_000
PARTIAL_SUFFIX = ".part"
_SHARD_REGEX = r"(?:.*[._-])?shard[_-]?([0-9]{1,9})"
_RESULT_SUFFIX_REGEX = r"(?:[._-].*)?\.(?:out|tsv|tab|txt|csv|xml|m8|asn)(?:\.gz)?"
_SHARD_DIRECTORY_PATTERN = re.compile(_SHARD_REGEX)
_SHARD_FILE_PATTERN = re.compile(_SHARD_REGEX + _RESULT_SUFFIX_REGEX)
_BATCH_FILE_PATTERN = re.compile(r"batch[_-]?([0-9]{1,9})" + _RESULT_SUFFIX_REGEX)


@dataclass(frozen=True)
class InputFile:
    """A plain or gzip file. `open` is called once, in any thread, and its stream need not be seekable."""

    name: str
    size: int
    open: Callable[[], BinaryIO]
    path: Path | None = None  # Set for a regular file, which can be reread without a temporary copy.

    @classmethod
    def from_path(cls, path: Path) -> InputFile:
        try:
            file_stat = path.stat()
        except OSError as error:
            raise MergeError(f"{path}: {error.strerror}.") from None
        regular_path = path if stat.S_ISREG(file_stat.st_mode) else None
        return cls(str(path), file_stat.st_size, lambda: path.open("rb"), regular_path)


@dataclass(frozen=True)
class Shard:
    name: str
    batches: tuple[InputFile, ...]


@dataclass(frozen=True)
class ListingEntry:
    path: str  # Relative to the listed directory.
    size: int | None = None  # None for anything but a regular file, such as a pipe or a broken symlink.
    is_directory: bool = False


def create_shard_per_file(files: Iterable[InputFile]) -> list[Shard]:
    """Return one shard for each file, in order. A single file can hold several concatenated shards."""
    return [Shard(file.name, (file,)) for file in files]


def list_results(
    list_directory: Callable[[str], Iterable[ListingEntry]],
    directories: Sequence[str] = ("",),
    max_entries: int | None = None,
) -> list[ListingEntry]:
    """Return `directories`, their entries, and the entries of their shard subdirectories.

    `list_directory` lists one directory of any storage. Each returned path starts with one of `directories`.
    If there are no results, also list subdirectories with a name such as `shards8`.
    """
    entries: list[ListingEntry] = []

    def add_entries(parents: Iterable[str]) -> None:
        for parent in parents:
            for entry in list_directory(parent):
                entries.append(replace(entry, path=str(PurePosixPath(parent, entry.path))))
                if max_entries is not None and len(entries) > max_entries:
                    raise MergeError(
                        f"the results directory has more than {max_entries:,} entries, the limit."
                    )

    add_entries(directories)
    names = {entry.path: PurePosixPath(entry.path).name for entry in entries if entry.is_directory}
    add_entries(path for path, name in names.items() if _SHARD_DIRECTORY_PATTERN.fullmatch(name))
    if not any(_is_result_file(PurePosixPath(entry.path)) for entry in entries if not entry.is_directory):
        add_entries(
            path
            for path, name in names.items()
            if "shard" in name and name[-1].isdigit() and not _SHARD_DIRECTORY_PATTERN.fullmatch(name)
        )
    return [*(ListingEntry(directory, is_directory=True) for directory in directories), *entries]


def list_local_directory(directory: Path) -> Iterator[ListingEntry]:
    """Yield the entries of `directory`. A symlink has the type and size of its target."""
    with os.scandir(directory) as entries:
        for entry in entries:
            try:
                file_stat = entry.stat()
            except OSError:
                yield ListingEntry(entry.name)
            else:
                size = file_stat.st_size if stat.S_ISREG(file_stat.st_mode) else None
                yield ListingEntry(entry.name, size, stat.S_ISDIR(file_stat.st_mode))


def group_into_shards(
    listing: Sequence[ListingEntry], create_input: Callable[[ListingEntry], InputFile]
) -> list[Shard]:
    """Return the shards in `listing`, in order: `shard_NN/batch_NNN-*.out.gz`, or else `shard_NN.out`.

    Other files, such as logs, are ignored, but every shard directory must have all batches.
    `create_input` is called only for the selected files.
    """
    files = {entry.path: entry for entry in listing if not entry.is_directory}
    # A shard whose directory is unreachable must count as incomplete, not as absent.
    groups = _group_paths(files, [entry.path for entry in listing if entry.size is None])
    return [Shard(name, tuple(create_input(files[path]) for path in paths)) for name, paths in groups.items()]


def local_shards(paths: Sequence[Path]) -> list[Shard]:
    """Return the shards in `paths`: files in shard order, or directories. `-` is standard input."""
    if not any(path.is_dir() for path in paths):
        files = [_create_stdin_input() if str(path) == "-" else InputFile.from_path(path) for path in paths]
        require_distinct_files(paths)
        _reject_partial_files(map(str, paths), are_explicit=True)
        if not all(_is_batch_file(PurePosixPath(path)) for path in paths):
            return create_shard_per_file(files)
        listing = [ListingEntry(file.name, file.size) for file in files]
    else:
        for path in paths:
            if not path.is_dir():
                raise MergeError(f"{path} is not a directory. Pass either result files or directories.")
        require_distinct_files(paths)
        listing = list_results(lambda directory: list_local_directory(Path(directory)), list(map(str, paths)))
    shards = group_into_shards(listing, lambda entry: InputFile.from_path(Path(entry.path)))
    require_distinct_files(Path(file.name) for shard in shards for file in shard.batches)
    return shards


def validate_shards(shards: Sequence[Shard], expected_count: int | None) -> list[str]:
    """Raise MergeError if the names show that `shards` is incomplete. Return warnings if it may be."""
    if not 1 <= len(shards) <= MAX_SHARDS:
        raise MergeError(f"a merge takes 1 to {MAX_SHARDS:,} shards, not {len(shards):,}.")
    for shard in shards:
        if len(shard.batches) != len(shards[0].batches) or not shard.batches:
            raise MergeError(f"{shard.name} and {shards[0].name} must have the same batches of queries.")
    if len(shards) > 1:
        require_shard_count(len(shards), expected_count)
    warnings = []
    first_batch = PurePosixPath(shards[0].batches[0].name)
    if _is_batch_file(first_batch) and int(_BATCH_FILE_PATTERN.findall(first_batch.name)[0]):
        warnings.append(f"the batches start with {first_batch.name}. Is batch_000 missing?")
    numbers = [_parse_shard_number(shard.name) for shard in shards]
    if -1 in numbers or len(set(numbers)) < len(numbers):
        return warnings
    if expected_count is None:
        _reject_partial_siblings(shards)
        if min(numbers):
            warnings.append(
                f"the shards' numbers start at {min(numbers)}. Is shard_00 missing? "
                f"If not, pass --expect-shards {len(shards)}."
            )
    if numbers != sorted(numbers):
        warnings.append("the shards are not given in the order of their numbers, which decides ties.")
    if (
        expected_count is None
        and len(shards) > 1
        and (missing_number := _find_first_gap(numbers)) is not None
    ):
        raise MergeError(
            f"shard_{missing_number:02} is missing. "
            f"To merge only these shards, pass --expect-shards {len(shards)}."
        )
    return warnings


def require_shard_count(actual_count: int, expected_count: int | None) -> None:
    if expected_count not in (None, actual_count):
        raise MergeError(
            f"expected {expected_count} shards but found {actual_count}: one is missing or extra."
        )


def require_distinct_files(paths: Iterable[Path]) -> None:
    paths_by_real_path: dict[str, Path] = {}
    for path in paths:
        real_path = os.path.realpath(path)
        if real_path in paths_by_real_path:
            raise MergeError(f"{path} is given twice (first as {paths_by_real_path[real_path]}).")
        paths_by_real_path[real_path] = path


def _group_paths(file_names: Iterable[str], directories: Iterable[str]) -> dict[str, list[str]]:
    """Return the paths of each shard's batches, by shard name."""
    paths = {name: PurePosixPath(name) for name in file_names}
    _reject_partial_files(paths)
    all_directories = {*map(PurePosixPath, directories), *(path.parent for path in paths.values())}
    batches: dict[PurePosixPath, list[str]] = defaultdict(list)
    for name, path in paths.items():
        if _is_batch_file(path):
            batches[path.parent].append(name)
    if not batches:
        shard_files = [name for name, path in paths.items() if _SHARD_FILE_PATTERN.fullmatch(path.name)]
        if not shard_files:
            raise MergeError("found no results named shard_NN/batch_NNN-*.out[.gz] or shard_NN.out[.gz].")
        return {name: [name] for name in _index_by_number(shard_files, _SHARD_FILE_PATTERN).values()}
    parents = {directory.parent for directory in batches}
    sibling_directories = (
        str(path)
        for path in all_directories
        if path.parent in parents and _SHARD_DIRECTORY_PATTERN.fullmatch(path.name)
    )
    shards = _index_by_number(sibling_directories, _SHARD_DIRECTORY_PATTERN).values()
    return _require_all_batches(
        {shard: _index_by_number(batches[PurePosixPath(shard)], _BATCH_FILE_PATTERN) for shard in shards}
    )


def _reject_partial_files(names: Iterable[str], are_explicit: bool = False) -> None:
    """Raise MergeError if `names` includes a partial result file.

    Unless the user named the files (`are_explicit`), a partial file next to its complete file is ignored.
    """
    names = set(names)
    for name in sorted(name for name in names if name.endswith(PARTIAL_SUFFIX)):
        final_name = name.removesuffix(PARTIAL_SUFFIX)
        is_result = _is_result_file(PurePosixPath(final_name))
        if is_result and (are_explicit or not {final_name, f"{final_name}.gz"} & names):
            raise MergeError(f"{name} is from a search that has not finished. Wait for it, or run it again.")


def _reject_partial_siblings(shards: Sequence[Shard]) -> None:
    """Check the last shard's directory, because `shard_*.out` does not match a running search's file."""
    if path := shards[-1].batches[0].path:
        name_prefix = re.sub(r"(?<=shard)[_-]?[0-9].*", "", path.name)
        _reject_partial_files(map(str, path.parent.glob(f"{glob.escape(name_prefix)}*")))


def _is_result_file(path: PurePosixPath) -> bool:
    return bool(_SHARD_FILE_PATTERN.fullmatch(path.name)) or _is_batch_file(path)


def _is_batch_file(path: PurePosixPath) -> bool:
    return bool(
        _SHARD_DIRECTORY_PATTERN.fullmatch(path.parent.name) and _BATCH_FILE_PATTERN.fullmatch(path.name)
    )


def _parse_shard_number(name: str) -> int:
    base_name = PurePosixPath(name).name
    match = _SHARD_DIRECTORY_PATTERN.fullmatch(base_name) or _SHARD_FILE_PATTERN.fullmatch(base_name)
    return int(match[1]) if match else -1


def _index_by_number(names: Iterable[str], pattern: re.Pattern[str]) -> dict[int, str]:
    names_by_number: dict[int, str] = {}
    for name in sorted(names):
        number = int(pattern.findall(PurePosixPath(name).name)[0])
        if names_by_number.setdefault(number, name) != name:
            raise MergeError(f"{names_by_number[number]} and {name} have the same number. Keep one of them.")
    return dict(sorted(names_by_number.items()))


def _require_all_batches(shards: dict[str, dict[int, str]]) -> dict[str, list[str]]:
    numbers = {number for batches in shards.values() for number in batches}
    if (missing_number := _find_first_gap(numbers)) is not None:
        raise MergeError(f"batch_{missing_number:03} is missing from every shard.")
    for shard, batches in shards.items():
        if missing_numbers := numbers - batches.keys():
            raise MergeError(f"{shard}: batch_{min(missing_numbers):03} is missing. Search that batch again.")
    return {shard: list(batches.values()) for shard, batches in shards.items()}


def _find_first_gap(numbers: Iterable[int]) -> int | None:
    """Return the first missing number, or None. Numbering can start at 0 or 1."""
    indexed_numbers = enumerate(sorted(set(numbers) - {0}), start=1)
    return next(
        (expected_number for expected_number, number in indexed_numbers if number != expected_number), None
    )


def _create_stdin_input() -> InputFile:
    return InputFile("standard input", 0, lambda: sys.stdin.buffer)
