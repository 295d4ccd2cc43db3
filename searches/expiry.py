"""Deletes the files of expired searches. Their rows and provenance are kept."""

from merges.expiry import expire_results
from searches.models import WORK_DIRECTORY, Search, SearchTask


def delete_expired_files() -> int:
    deleted_count = expire_results(
        Search.objects.defer("query_index", "provenance"), delete_search_files, query_index=[]
    )
    SearchTask.objects.filter(search__expired=True).delete()
    return deleted_count


def delete_search_files(search: Search) -> None:
    if search.storage_key:
        delete_work_files(search)
        storage = search.open_storage()
        storage.delete_directory(search.storage_directory, storage.list_sizes(search.storage_directory))


def delete_work_files(search: Search) -> None:
    storage, directory = search.open_storage(), search.get_file_path(WORK_DIRECTORY)
    storage.delete_directory(directory, storage.list_sizes(directory))
