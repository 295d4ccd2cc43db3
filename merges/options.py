"""Converts a merge's fields to the engine's options, and enforces the EXTENDED_OUTFMT flag."""

from collections.abc import Mapping
from typing import Any

from django.conf import settings

from core.exceptions import DepotError
from core.flags import get_flag
from merges.engine.columns import STD, are_compatible_columns
from merges.engine.exceptions import quote_text
from merges.engine.inputs import InputFile
from merges.engine.options import MergeOptions
from merges.engine.outfmt import Outfmt

OPTION_FIELDS = (
    "outfmt", "max_target_seqs", "expect_shards", "blast_options", "rank_by", "ties", "strict",
    "drop_columns",
)  # fmt: skip


def build_engine_options(
    values: Mapping[str, Any], tie_order: InputFile | None, query: InputFile | None
) -> MergeOptions:
    option_values = {name: values[name] for name in OPTION_FIELDS if values.get(name)}
    option_values["drop_columns"] = tuple(
        option_values.get("drop_columns", "").lower().replace(",", " ").split()
    )
    return MergeOptions(**option_values, tie_order=tie_order, query=query, temp_dir=settings.SCRATCH)


def require_allowed_outfmt(outfmt: Outfmt | None) -> None:
    if outfmt is None or not outfmt.is_table:
        return
    starts_with_std = len(outfmt.columns) >= len(STD) and all(
        map(are_compatible_columns, outfmt.columns, STD, strict=False)
    )
    is_standard = outfmt.number in (6, 7) and outfmt.delimiter == "\t" and starts_with_std
    if not is_standard and not get_flag("EXTENDED_OUTFMT"):
        raise DepotError(
            f"The outfmt {quote_text(str(outfmt), 300)} needs the flag EXTENDED_OUTFMT, which is off. "
            "Without it the only tables are 6, 6 std ..., 7 and 7 std ..."
        )
