"""Sends requests to the API of the portal at BLASTDEPOT_URL."""

from typing import Any

import requests
from requests.adapters import HTTPAdapter, Retry

from core.environment import get_string
from core.exceptions import DepotError
from core.formatting import format_single_line

TIMEOUT_SECONDS = (5, 40)
# Covers a restart of the portal. Use it only for requests that can be repeated.
RETRY_POLICY = Retry(
    total=4,
    backoff_factor=1,
    status_forcelist=(429, 502, 503, 504),
    allowed_methods=None,
    raise_on_status=False,
)


class PortalError(DepotError):
    def __init__(self, message: str, status_code: int | None = None) -> None:
        """`status_code` is None if the portal sent no response."""
        super().__init__(message)
        self.status_code = status_code


class PortalClient:
    def __init__(self, url: str, token: str) -> None:
        if not url.startswith(("http://", "https://")) or "@" in url:
            raise DepotError("BLASTDEPOT_URL must be the portal's URL, such as https://HOST:PORT.")
        if not (token and token.isascii() and token.isprintable()):
            raise DepotError(
                "BLASTDEPOT_URL is set, so BLASTDEPOT_TOKEN must be an API token. Run "
                "`blastdepot token create NAME --scope lease` on the portal's host to create one. "
                "Searches on its workers need `--scope search`."
            )
        self.url, self._token = url.rstrip("/").removesuffix("/api"), token

    @classmethod
    def from_environment(cls) -> PortalClient:
        return cls(get_string("BLASTDEPOT_URL"), get_string("BLASTDEPOT_TOKEN"))

    def send_request(
        self, method: str, path: str, retries: Retry | int = 0, **options: Any
    ) -> requests.Response:
        """Send a request to `path` under /api/. `options` are those of `requests.request`."""
        try:
            with requests.Session() as session:
                session.mount(self.url, HTTPAdapter(max_retries=retries))
                response = session.request(
                    method,
                    f"{self.url}/api/{path}",
                    auth=self._add_authorization,  # ~/.netrc would override a plain header.
                    timeout=TIMEOUT_SECONDS,
                    allow_redirects=False,
                    **options,
                )
        except requests.RequestException as error:
            raise PortalError(
                f"The portal at {self.url} cannot be reached ({type(error).__name__}). Check BLASTDEPOT_URL."
            ) from None
        if response.status_code >= 300:
            raise PortalError(
                f"The portal at {self.url} returned HTTP {response.status_code}: "
                f"{_get_error_detail(response)}",
                response.status_code,
            )
        return response

    def request_json(self, method: str, path: str, **options: Any) -> dict[str, Any]:
        """Send a request that can be repeated, and return the JSON object of the response."""
        response = self.send_request(method, path, RETRY_POLICY, **options)
        try:
            return dict(response.json())
        except ValueError, TypeError:
            raise PortalError(
                f"{self.url} did not return a JSON object. Check that BLASTDEPOT_URL is the portal's URL.",
                response.status_code,
            ) from None

    def _add_authorization(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self._token}"
        return request


def _get_error_detail(response: requests.Response) -> str:
    try:
        return format_single_line(str(response.json()["detail"]))[:500]
    except ValueError, KeyError, TypeError:
        return f"{format_single_line(response.reason)}. Check BLASTDEPOT_URL."
