"""Maps file names to databases and volumes. Names can contain dots, so a prefix match is not sufficient."""

import re
from collections.abc import Iterable

from databases.blastdb.index import DBTYPES


def get_stem(name: str) -> str:
    return name.rpartition(".")[0]


def get_volume_number(db: str, volume: str) -> int | None:
    """Return None if `volume` is not a volume of `db`. A single volume is named `db`, and has number 0."""
    match = re.fullmatch(rf"{re.escape(db)}(?:\.([0-9]{{2,6}}))?", volume)
    return int(match[1] or 0) if match else None


def find_indexed_volumes(db: str, dbtype: str, names: Iterable[str]) -> list[str]:
    stems = (get_stem(name) for name in names if name.endswith(f".{dbtype[0]}in"))
    return sorted(volume for volume in stems if get_volume_number(db, volume) is not None)


def find_dbtypes(db: str, names: Iterable[str]) -> list[str]:
    extensions = {name[-4:] for name in names if get_volume_number(db, get_stem(name)) is not None}
    return [
        dbtype
        for dbtype in DBTYPES
        if extensions & {f".{dbtype[0]}{suffix}" for suffix in ("al", "in", "hr", "sq")}
    ]
