"""Alias files (.nal and .pal), which join volumes under one name."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from core.exceptions import DepotError
from databases.blastdb.exceptions import build_corruption_error

MAX_ALIAS_BYTES = 2 << 20
FILTER_FILE_KEYS = ("OIDLIST", "GILIST", "TILIST", "SEQIDLIST", "TAXIDLIST")
FILTER_KEYS = (*FILTER_FILE_KEYS, "MEMB_BIT", "FIRST_OID", "LAST_OID", "OID_MASK_TYPE")
COUNT_KEYS = ("NSEQ", "LENGTH", "STATS_NSEQ", "STATS_TOTLEN")


@dataclass(frozen=True)
class Alias:
    title: str
    dblist: tuple[str, ...]
    keys: Mapping[str, str]

    @property
    def is_filtered(self) -> bool:
        """Whether the alias selects only a subset of its volumes' sequences."""
        return any(key in self.keys for key in FILTER_KEYS)

    def get_count(self, key: str) -> int | None:
        return int(self.keys[key]) if key in self.keys else None


def get_alias_name(db: str, dbtype: str) -> str:
    return f"{db}.{dbtype[0]}al"


def parse_alias(name: str, data: bytes) -> Alias:
    if len(data) > MAX_ALIAS_BYTES:
        raise build_corruption_error(name, f"exceeds the alias file limit of {MAX_ALIAS_BYTES >> 20} MiB")
    lines = re.split(r"[\r\n]", data.decode("utf-8-sig", errors="replace"))
    entries = (line.split(maxsplit=1) for line in lines)
    keys = {tokens[0]: "".join(tokens[1:]).strip() for tokens in entries if tokens and tokens[0][0] != "#"}
    dblist = tuple(token.strip('"') for token in re.findall(r'"[^"]+"|[^\s"]+', keys.pop("DBLIST", "")))
    if not dblist:
        raise build_corruption_error(name, "is not an alias file: it has no DBLIST line that names a volume")
    for key in COUNT_KEYS:
        if key in keys and not re.fullmatch(r"[0-9]{1,19}", keys[key]):
            raise build_corruption_error(
                name, f"has the {key} value {keys[key][:40]!r}, which is not a count"
            )
    return Alias(keys.pop("TITLE", ""), dblist, keys)


def render_alias(title: str, dblist: Sequence[str], **keys: int) -> bytes:
    lines = [f"TITLE {sanitize_line(title)}".rstrip(), "DBLIST " + " ".join(map(_quote_path, dblist))]
    lines += [f"{key.upper()} {value:d}" for key, value in keys.items()]
    return "".join(f"{line}\n" for line in lines).encode()


def sanitize_line(text: str) -> str:
    return "".join(char if char.isprintable() else " " for char in text).strip()


def _quote_path(path: str) -> str:
    if not path or '"' in path or not path.isprintable():
        raise DepotError(
            f"An alias file cannot list {path!r}. Use a name without quotes or control characters."
        )
    return f'"{path}"' if " " in path else path
