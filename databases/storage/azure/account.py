"""Authentication to a storage account, and translation of Azure errors into messages without secrets."""

import base64
import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any
from urllib.parse import parse_qs, urlsplit

import requests
from azure.core.credentials import TokenCredential
from azure.core.exceptions import AzureError, ClientAuthenticationError, HttpResponseError
from azure.storage.blob import ContainerClient
lazy from azure.identity import DefaultAzureCredential

from core.formatting import format_single_line
from databases.storage.base import MissingFileError, StoreError

DEFAULT_SECRET_VARIABLE = "AZURE_STORAGE_CONNECTION_STRING"
READ_BYTES = 8 << 20
# With backoff, the retries take about a minute in total.
MAX_RETRIES = 5
MAX_CONNECTIONS = 64

_MISSING_PERMISSION_CAUSE = (
    "the credential lacks a permission. Assign it the role Storage Blob Data Contributor, "
    "or use a SAS with read, create, write, delete and list permissions"
)
_CAUSES_BY_ERROR_CODE = {
    "AuthenticationFailed": "the key or SAS is invalid or has expired, or this host's clock is wrong",
    "AuthorizationFailure": (
        f"the secret is invalid or has expired, a firewall blocks this host, or {_MISSING_PERMISSION_CAUSE}"
    ),
    "AuthorizationPermissionMismatch": _MISSING_PERMISSION_CAUSE,
    "AuthorizationResourceTypeMismatch": _MISSING_PERMISSION_CAUSE,
    "InsufficientAccountPermissions": _MISSING_PERMISSION_CAUSE,
    "KeyBasedAuthenticationNotPermitted": (
        "the account does not allow key authentication. Set the store's account URL instead"
    ),
    "ContainerNotFound": 'the container does not exist. "Test connection" in the admin creates it',
    "ContainerBeingDeleted": "the container is being deleted. Try again in a few minutes",
    "BlobNotFound": "the blob does not exist",
    "BlobArchived": "the blob is in the archive tier. Move it to an online tier",
    "InvalidBlockList": "another writer has replaced its uncommitted blocks. Try again",
    "Md5Mismatch": "the data was corrupted in transit. Try again",
}


class AzureRequestError(StoreError):
    def __init__(self, message: str, code: str) -> None:
        super().__init__(message)
        self.code = code


def validate_account_settings(container: str, account_url: str, secret_variable: str) -> None:
    """Raise StoreError if a setting is invalid. Messages omit the value, which may be a pasted secret."""
    if not re.fullmatch(r"(?=.{3,63}\Z)[a-z0-9]+(-[a-z0-9]+)*", container):
        raise StoreError("A container name must have 3 to 63 lowercase letters, digits and single hyphens.")
    if account_url and not re.fullmatch(r"https?://[\w.-]+(:\d{1,5})?(/\w*/?)?", account_url, re.ASCII):
        raise StoreError(
            "An account URL must have the form https://ACCOUNT.blob.core.windows.net, without a key or SAS. "
            "Put a SAS in an environment variable, and set the store's secret variable to its name."
        )
    if not re.fullmatch(r"([A-Za-z_][A-Za-z0-9_]{0,99})?", secret_variable):
        raise StoreError("Give the name of the environment variable that holds the secret, not the secret.")


def create_container_client(container: str, account_url: str, secret_variable: str) -> ContainerClient:
    secret = os.environ.get(secret_variable, "").strip().strip("\"'")
    if not secret and (not account_url or secret_variable not in ("", DEFAULT_SECRET_VARIABLE)):
        expected_value = (
            "a SAS" if account_url else "the account's connection string, or set the store's account URL"
        )
        raise StoreError(
            f"{secret_variable or DEFAULT_SECRET_VARIABLE} is not set in this process. "
            f"Set it to {expected_value}."
        )
    try:
        return _get_cached_client(container, account_url, secret_variable, secret, MAX_RETRIES, os.getpid())
    except ValueError, KeyError:
        expected_value = "a SAS (sv=...&sig=...)" if account_url else "a connection string"
        raise StoreError(
            f"{secret_variable} does not contain {expected_value}. Copy it again from the Azure portal."
        ) from None


@lru_cache(maxsize=32)
def _get_cached_client(
    container: str,
    account_url: str,
    secret_variable: str,
    secret: str,
    retry_count: int,
    _process_id: int,  # A forked worker must not share its parent's connections.
) -> ContainerClient:
    session = requests.Session()
    for scheme in ("http://", "https://"):
        session.mount(scheme, requests.adapters.HTTPAdapter(pool_maxsize=MAX_CONNECTIONS))
    options: dict[str, Any] = {
        "session": session,
        "connection_verify": session.merge_environment_settings("", {}, None, True, None)["verify"],
        **dict.fromkeys(("retry_total", "retry_connect", "retry_read", "retry_status"), retry_count),
        "initial_backoff": 0,
        "increment_base": 2,
        "max_single_get_size": READ_BYTES,
        "max_chunk_get_size": READ_BYTES,
    }
    if account_url:
        client = ContainerClient(account_url, container, _get_credential(secret_variable, secret), **options)
    else:
        client = ContainerClient.from_connection_string(secret, container, **options)
        base64.b64decode(getattr(client.credential, "account_key", ""), validate=True)
    # Reading the environment at every request would cost a third of a small file's transfer time.
    session.proxies, session.trust_env = requests.utils.get_environ_proxies(client.url), False
    return client


def _get_credential(secret_variable: str, secret: str) -> str | TokenCredential:
    sas = urlsplit(secret).query or secret
    if "sig" in parse_qs(sas) and ";" not in sas:
        return sas
    if secret_variable not in ("", DEFAULT_SECRET_VARIABLE):
        raise ValueError  # Never send a value that is not a SAS.
    return _create_default_credential()


def _create_default_credential() -> TokenCredential:
    return DefaultAzureCredential()


def redact_secrets(text: str) -> str:
    return re.sub(r"(?i)\b(sig|AccountKey|SharedAccessSignature)(=|%3D)[^\s&;'\"]+", r"\1=...", text)


@contextmanager
def translate_azure_errors(operation: str, url: str) -> Iterator[None]:
    """Convert AzureError to StoreError. The SDK's error quotes the request's SAS, so it is not chained."""
    try:
        yield
    except AzureError as error:
        error_code = getattr(error, "error_code", None) or ""
        code = getattr(error_code, "value", error_code)
        message = f"Cannot {operation} {url.partition('?')[0]}: {_describe_cause(error, code)}."
        is_missing = code == "BlobNotFound" or (
            code == "ContainerNotFound" and operation in ("read", "list", "delete")
        )
        raise (MissingFileError(message) if is_missing else AzureRequestError(message, code)) from None


@contextmanager
def ignore_error_codes(*codes: str) -> Iterator[None]:
    try:
        yield
    except AzureRequestError as error:
        if error.code not in codes:
            raise


def _describe_cause(error: AzureError, code: str) -> str:
    if code in _CAUSES_BY_ERROR_CODE:
        return f"{_CAUSES_BY_ERROR_CODE[code]} ({code})"
    detail = format_single_line(redact_secrets(str(error.message)).partition("\n")[0])[:300].rstrip(".")
    if isinstance(error, ClientAuthenticationError):
        return f"authentication failed ({detail}). Run `az login`, or assign this host a managed identity"
    if isinstance(error, HttpResponseError) and error.status_code:
        return f"Azure returned {error.status_code} {code} ({detail})"
    return f"the account is unreachable ({detail}). Check its URL and the network"


def _redact_log_record(record: logging.LogRecord) -> bool:
    record.msg, record.args = redact_secrets(record.getMessage()), ()
    return True


logging.getLogger("azure").setLevel(logging.WARNING)
for _logger_name in ("urllib3.connectionpool", "urllib3.connection"):
    logging.getLogger(_logger_name).addFilter(_redact_log_record)
