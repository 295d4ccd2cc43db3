from core.exceptions import DepotError


class SearchError(DepotError):
    """The search cannot produce a correct result."""


class TaskError(SearchError):
    """One task failed. A retry may succeed."""
