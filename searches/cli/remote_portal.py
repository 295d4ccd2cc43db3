"""The portal's operations through its API, at BLASTDEPOT_URL."""

import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from urllib.parse import quote

import requests

from databases.cli.portal_client import PortalClient, PortalError
from databases.storage.base import CHUNK_BYTES
from searches.engine.exceptions import SearchError

PIN_TIMEOUT_SECONDS = 120
MAX_OUTAGE_SECONDS = 600


class RemotePortal:
    def __init__(self) -> None:
        self._client = PortalClient.from_environment()

    def submit_search(self, fields: Mapping[str, Any], paths: Mapping[str, Path]) -> dict[str, Any]:
        with ExitStack() as stack:
            files = {name: (path.name, stack.enter_context(path.open("rb"))) for name, path in paths.items()}
            return self._client.request_json("POST", "searches", data=fields, files=files)

    def get_search(self, search_id: int) -> dict[str, Any]:
        """Wait out a restart of the portal, during which the search continues."""
        deadline = time.monotonic() + MAX_OUTAGE_SECONDS
        while True:
            try:
                return self._client.request_json("GET", f"searches/{search_id}")
            except PortalError as error:
                if (error.status_code or 500) < 500 or time.monotonic() > deadline:
                    raise
            time.sleep(1)

    def cancel_search(self, search_id: int) -> None:
        self._client.send_request("POST", f"searches/{search_id}/cancel")

    def delete_search(self, search_id: int) -> None:
        self._client.send_request("DELETE", f"searches/{search_id}")

    def iterate_result(self, search_id: int, name: str) -> Iterator[bytes]:
        with self._client.send_request(
            "GET", f"searches/{search_id}/files/{quote(name, safe='')}", stream=True
        ) as response:
            try:
                yield from response.iter_content(CHUNK_BYTES)
            except requests.RequestException as error:
                raise SearchError(
                    f"The download was interrupted ({type(error).__name__}). Run the command again."
                ) from None

    def pin_version(self, name: str, label: str) -> None:
        job = self._client.request_json(
            "POST", f"databases/{quote(name, safe='')}/pin", json={"version": label}
        )
        deadline = time.monotonic() + PIN_TIMEOUT_SECONDS
        while job["active"] and time.monotonic() < deadline:
            time.sleep(0.3)
            job = self._client.request_json("GET", f"jobs/{int(job['id'])}")
        if job["state"] != "succeeded":
            raise SearchError(
                f"Version {label} of {name} was not pinned: job {job['id']} is {job['state']}. "
                f"{job['message']}"
            )
