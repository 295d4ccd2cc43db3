"""Prepares the task grid and one query's hits for a search's page."""

from collections.abc import Mapping
from itertools import batched, groupby
from typing import Any

from django.core.paginator import Paginator

from searches import hits
from searches.models import Search
from searches.selectors import serialize_task

MAX_GRID_CELLS = 2_000
MAX_OVERVIEW_SUBJECTS = 50
MAX_OVERVIEW_HSPS = 100
HITS_PER_PAGE = 50
# The lowest bit score of each color.
SCORE_CLASSES = (200, 80, 50, 40, 0)
# The field, its heading, and whether the first click sorts it in descending order.
COLUMNS = (
    ("rank", "#", False),
    ("accession", "Subject", False),
    ("title", "Description", False),
    ("taxon", "Taxon", False),
    ("bitscore", "Bit score", True),
    ("evalue", "E-value", False),
    ("identity", "Identity", True),
    ("coverage", "Coverage", True),
)
# A cell for several tasks shows the first of these states that one of them has.
_STATE_PRIORITY = ("failed", "running", "pending", "done")


def build_task_grid(search: Search) -> list[dict[str, Any]]:
    """Return a row for the filter, each shard and the merge, with a cell for each batch."""
    tasks = [serialize_task(task, search.is_active) for task in search.tasks.all()]
    tasks_per_cell = len(tasks) // MAX_GRID_CELLS + 1

    def get_label(task: dict[str, Any]) -> str:
        return {"count": "Filter", "search": f"Shard {task['shard']}", "merge": "Merge"}[task["kind"]]

    return [
        {
            "label": label,
            "cells": [_build_cell(group) for group in batched(row_tasks, tasks_per_cell, strict=False)],
        }
        for label, row_tasks in groupby(tasks, get_label)
    ]


def _build_cell(tasks: tuple[dict[str, Any], ...]) -> dict[str, str]:
    task = min(tasks, key=lambda task: _STATE_PRIORITY.index(task["state"]))
    unit = "batch" if task["batch"] else "shard"
    numbers = " to ".join(dict.fromkeys(str(task[unit]) for task in (tasks[0], tasks[-1])))
    host = f" on {task['host']}" if task["host"] and task["state"] != "pending" else ""
    return {"state": task["state"], "title": f"{unit.capitalize()} {numbers}: {task['state']}{host}"}


def build_query_context(search: Search, parameters: Mapping[str, Any]) -> dict[str, Any]:
    """`parameters` selects the query, the sort order, a taxon and the page. Invalid values are ignored."""
    queries = hits.list_queries(search)
    number = next(
        (query["number"] for query in queries if str(query["number"]) == parameters.get("query")), 1
    )
    query = hits.read_query_hits(search, number)
    taxon = next(
        (taxon for taxon in query["taxa"] if str(taxon["taxid"] or 0) == parameters.get("taxon")), None
    )
    selected_hits = [hit for hit in query["hits"] if not taxon or hit["taxid"] == taxon["taxid"]]
    sort_order = parameters.get("sort", "")
    if sort_order.removeprefix("-") not in (field for field, _, _ in COLUMNS):
        sort_order = "rank"
    sorted_hits = sorted(
        selected_hits, key=lambda hit: hit[sort_order.removeprefix("-")], reverse=sort_order.startswith("-")
    )
    return {
        "queries": queries,
        "query": query,
        "selected_taxon": taxon,
        "has_taxa": any(taxon["taxid"] for taxon in query["taxa"]),
        "max_taxon_count": max((taxon["subject_count"] for taxon in query["taxa"]), default=0),
        "overview_rows": [
            _build_overview_row(hit, query["length"]) for hit in selected_hits[:MAX_OVERVIEW_SUBJECTS]
        ],
        "ticks": [max(round(query["length"] * index / 4), 1) for index in range(5)]
        if query["length"]
        else [],
        "columns": [_build_column(*column, sort_order) for column in COLUMNS],
        "hit_page": Paginator(sorted_hits, HITS_PER_PAGE).get_page(parameters.get("page")),
    }


def _build_overview_row(hit: dict[str, Any], query_length: int) -> dict[str, Any]:
    segments = []
    for hsp in reversed(hit["hsps"][:MAX_OVERVIEW_HSPS]):  # The best is drawn on top.
        start, end = sorted((hsp["query_start"], hsp["query_end"]))
        segments.append(
            hsp
            | {
                "left": f"{100 * (start - 1) / query_length:.2f}",
                "width": f"{100 * (end - start + 1) / query_length:.2f}",
                "score_class": next(score for score in SCORE_CLASSES if hsp["bitscore"] >= score),
            }
        )
    return {"accession": hit["accession"], "segments": segments}


def _build_column(field: str, heading: str, starts_descending: bool, sort_order: str) -> dict[str, Any]:
    direction = {field: "ascending", f"-{field}": "descending"}.get(sort_order, "")
    sorts_descending = direction == "ascending" if direction else starts_descending
    return {
        "heading": heading,
        "direction": direction,
        "next_order": "-" * sorts_descending + field,
        "is_number": field not in ("accession", "title", "taxon"),
    }
