import logging
import random
import traceback
from datetime import UTC, datetime, timedelta

import pytest
from azure.core.exceptions import ClientAuthenticationError
from azure.storage.blob import generate_container_sas

from databases.blastdb.taxonomy import TAXDB_FILES
from databases.storage.azure import account
from databases.storage.azure.storage import AzureStorage
from databases.storage.base import MissingFileError, StoreError
from jobs.exceptions import RescheduleJob
from tests.support.azure_proxy import create_error_response
from tests.support.mirror import make_taxonomy
from tests.support.services import find_free_port
from tests.support.storage import (
    AZURE_BLOCK_BYTES,
    compute_sha256,
    read_directory,
    switch_pointer,
    write_taxonomy_set,
)

DATA = random.Random(0).randbytes(5 * AZURE_BLOCK_BYTES)


@pytest.fixture
def create_sas_storage(azure_storage, azure_proxy, container_name, monkeypatch):
    """A function that returns a storage that uses a SAS, and a prefix of the SAS signature."""

    def create_storage(permission="racwdl", hours=1, url=azure_proxy.service_client.url, sas_template="{}"):
        credential = azure_proxy.service_client.credential
        expiry = datetime.now(UTC) + timedelta(hours=hours)
        sas = generate_container_sas(
            credential.account_name,
            container_name,
            credential.account_key,
            permission=permission,
            expiry=expiry,
        )
        monkeypatch.setenv("SITE_SAS", sas_template.format(sas))
        return AzureStorage(container_name, url, "SITE_SAS"), sas.partition("sig=")[2][:12]

    return create_storage


def test_missing_container_is_created_without_public_access(azure_storage):
    assert azure_storage.container.get_container_properties().public_access is None
    assert list(azure_storage.container.list_blobs()) == []


def test_small_file_is_uploaded_in_one_request_with_md5(azure_storage, azure_proxy):
    azure_storage.write_file("f/a", DATA[:AZURE_BLOCK_BYTES])
    actual_requests = [(request.kind, "content-md5" in request.headers) for request in azure_proxy.requests]
    assert actual_requests == [("PUT", True)]


def test_block_corrupted_in_transit_is_rejected(azure_storage, azure_proxy):
    def corrupt_second_block(request):
        if request.body == DATA[AZURE_BLOCK_BYTES : 2 * AZURE_BLOCK_BYTES]:
            request.body = bytes(AZURE_BLOCK_BYTES)

    azure_proxy.on_request = corrupt_second_block
    with pytest.raises(StoreError, match=r"Cannot write .*f/a"):
        azure_storage.write_file("f/a", DATA)
    assert azure_storage.list_sizes("f") == {}


def test_resumed_upload_sends_only_missing_blocks(azure_storage, azure_proxy):
    azure_proxy.on_request = lambda request: (
        request.body == DATA[-AZURE_BLOCK_BYTES:] and create_error_response(500, "InternalError")
    )
    with pytest.raises(StoreError, match="500 InternalError"):
        azure_storage.write_file("f/a", DATA)
    azure_proxy.on_request, azure_proxy.requests = lambda request: None, []
    azure_storage.write_file("f/a", DATA)
    assert [request.body for request in azure_proxy.get_requests("PUT block")] == [DATA[-AZURE_BLOCK_BYTES:]]
    assert azure_storage.read_file("f/a") == DATA


def test_upload_succeeds_despite_uncommitted_blocks_of_another_tool(azure_storage):
    azure_storage.container.get_blob_client("f/a").stage_block("short", b"unmanaged")
    azure_storage.write_file("f/a", DATA)
    assert azure_storage.read_file("f/a") == DATA


def test_overwritten_blob_is_not_intact(azure_storage, azure_proxy):
    digest = azure_storage.write_file("f/a", b"original")
    assert azure_storage.is_intact("f/a", digest, lambda _: None)
    assert azure_proxy.get_requests("GET") == []
    azure_storage.container.upload_blob("f/a", b"modified", overwrite=True)
    assert not azure_storage.is_intact("f/a", digest, lambda _: None)


def test_pending_copy_reschedules_job_and_hides_destination(azure_storage, azure_proxy):
    digest = azure_storage.write_file("f/a", DATA)
    azure_proxy.should_delay_copy = lambda request: True
    for _ in range(2):
        with pytest.raises(RescheduleJob, match="still copying 1 file"):
            azure_storage.copy_file("f/a", "g/a")
    assert azure_storage.list_sizes("g") == {}
    assert not azure_storage.is_intact("g/a", digest, lambda _: None)
    with pytest.raises(MissingFileError):
        azure_storage.read_file("g/a")
    azure_proxy.finish_copies()
    azure_storage.copy_file("f/a", "g/a")
    assert len(azure_proxy.get_requests("copy")) == 1
    assert read_directory(azure_storage, "g") == {"a": DATA}


@pytest.fixture
def pending_copy(azure_storage, azure_proxy):
    azure_storage.write_file("f/a", DATA)
    azure_proxy.should_delay_copy = lambda request: True
    with pytest.raises(RescheduleJob):
        azure_storage.copy_file("f/a", "g/a")
    azure_proxy.should_delay_copy = lambda request: False


def test_failed_copy_is_reported_and_restarted(azure_storage, azure_proxy, pending_copy):
    azure_proxy.fail_copies()
    with pytest.raises(StoreError, match="failed to copy f/a to g/a"):
        azure_storage.copy_file("f/a", "g/a")
    azure_storage.copy_file("f/a", "g/a")
    assert azure_storage.read_file("g/a") == DATA


def test_pending_copy_is_replaced_by_copy_from_another_source(azure_storage, pending_copy):
    azure_storage.write_file("f/b", b"newer")
    azure_storage.copy_file("f/b", "g/a")
    assert azure_storage.read_file("g/a") == b"newer"


def test_pending_copy_can_be_deleted(azure_storage, pending_copy):
    azure_storage.delete_files("g", ["a"])
    assert azure_storage.list_blobs("g") == {}


@pytest.mark.parametrize("is_copy_delayed", [False, True])
def test_taxonomy_switch_never_exposes_mismatched_taxdb_files(
    azure_storage, azure_proxy, azurite, container_name, monkeypatch, is_copy_delayed
):
    old_taxonomy, new_taxonomy = make_taxonomy(0), make_taxonomy(2)
    azure_storage.set_taxonomy("v", "old", write_taxonomy_set(azure_storage, "old", old_taxonomy))
    file_names = write_taxonomy_set(azure_storage, "new", new_taxonomy)
    monkeypatch.setenv("DIRECT", azurite)
    direct_storage, snapshots = AzureStorage(container_name, "", "DIRECT"), []
    azure_proxy.on_request = lambda request: (
        request.is_write and snapshots.append(read_directory(direct_storage, "v"))
    )
    azure_proxy.should_delay_copy = lambda request: is_copy_delayed
    azure_storage.set_taxonomy("v", "new", file_names)
    taxdb_pairs = {
        tuple(snapshot[name] for name in TAXDB_FILES) for snapshot in snapshots if snapshot.get("taxdb.bti")
    }
    assert taxdb_pairs == {tuple(old_taxonomy.contents[name] for name in TAXDB_FILES)}
    assert read_directory(azure_storage, "v") == new_taxonomy.contents


@pytest.mark.parametrize("is_first_publish", [True, False])
def test_concurrently_modified_pointer_is_not_overwritten(
    azure_storage, azure_proxy, container_name, is_first_publish
):
    def overwrite_pointer(request):
        if request.kind == "PUT":
            azure_proxy.service_client.get_blob_client(container_name, request.blob).upload_blob(
                '{"version": "9"}', overwrite=True
            )

    if not is_first_publish:
        switch_pointer(azure_storage, "nt", "1", "nucl")
    azure_proxy.on_request = overwrite_pointer
    with pytest.raises(StoreError, match="was modified concurrently"):
        switch_pointer(azure_storage, "nt", "2", "nucl")
    assert azure_storage.get_live_label("nt") == "9"


def test_hierarchical_namespace_directories_are_not_listed_as_files_and_are_deleted_last(
    azure_storage, azure_proxy
):
    prefixes = [".versions/nt/1/shards/2", ".versions/nt/1/shards", ".versions/nt/1", ".versions/nt"]
    for prefix in prefixes:
        azure_storage.container.upload_blob(prefix, b"", metadata={"hdi_isfolder": "true"})
    azure_storage.write_file(f"{prefixes[0]}/a.nal", b"x")
    assert azure_storage.list_sizes(".versions/nt/1") == {}
    azure_storage.delete_directory(".versions/nt/1", [])
    assert [request.blob for request in azure_proxy.get_requests("DELETE")][-5:] == [
        f"{prefixes[0]}/a.nal",
        *prefixes,
    ]


@pytest.mark.parametrize("sas_template", ["{}", "?{}\r\n", '"{}"', "https://account.invalid/blast-db?{}"])
def test_sas_authenticates_in_each_supported_format(create_sas_storage, sas_template):
    storage, signature = create_sas_storage(sas_template=sas_template)
    storage.check_writable()
    storage.write_file("f/a", DATA)
    storage.copy_file("f/a", "f/b")
    assert storage.is_intact("f/b", compute_sha256(DATA), lambda _: None)
    assert signature not in storage.get_location("f/a") + storage.get_location("")


@pytest.mark.parametrize(
    "options, expected_message",
    [
        ({"permission": "rl"}, "Storage Blob Data Contributor"),
        ({"hours": -1}, "expired"),
        ({"url": "closed"}, "the account is unreachable"),
    ],
)
def test_connection_error_states_cause_and_omits_sas_signature(
    create_sas_storage, caplog, options, expected_message
):
    caplog.set_level(logging.DEBUG)
    if "url" in options:
        options = {"url": f"http://127.0.0.1:{find_free_port()}/account"}
    storage, signature = create_sas_storage(**options)
    with pytest.raises(StoreError, match=expected_message) as raised:
        storage.check_writable()
    assert signature not in "".join(traceback.format_exception(raised.value)) + caplog.text


def test_container_creation_error_names_required_role(azure_storage, azure_proxy):
    azure_proxy.on_request = lambda request: (
        not request.blob and create_error_response(403, "AuthorizationPermissionMismatch")
    )
    with pytest.raises(StoreError, match=r"create the missing container .*/absent: .* role"):
        AzureStorage("absent").check_writable()


def test_default_credential_is_used_without_secret(monkeypatch):
    class FailingCredential:
        def get_token(self, *scopes, **_):
            raise ClientAuthenticationError(f"No token for {scopes[0]}")

    monkeypatch.delenv(account.DEFAULT_SECRET_VARIABLE, raising=False)
    monkeypatch.setattr(account, "_create_default_credential", FailingCredential)
    with pytest.raises(StoreError, match=r"authentication failed \(No token for .*az login"):
        AzureStorage("blast-db", f"https://127.0.0.1:{find_free_port()}/account").check_writable()


@pytest.mark.parametrize(
    "arguments, secret, expected_message",
    [
        (("Blast_DB",), "", "container name must have"),
        (("blast-db", "http://127.0.0.1:1/a?sv=1&sig=hunter2"), "", "without a key or SAS"),
        (("blast-db", "", "AccountKey=hunter2"), "", "not the secret"),
        (("blast-db", "", "SITE_SECRET"), "", "SITE_SECRET is not set"),
        (("blast-db", "http://127.0.0.1:1/a", "SITE_SECRET"), "", "SITE_SECRET is not set"),
        (("blast-db", "", "SITE_SECRET"), "hunter2", "does not contain a connection string"),
        (("blast-db", "http://127.0.0.1:1/a", "SITE_SECRET"), "hunter2", "does not contain a SAS"),
        (
            ("blast-db", "", "SITE_SECRET"),
            "AccountName=a;AccountKey=hunter2;BlobEndpoint=http://127.0.0.1:1/a",
            "does not contain a connection string",
        ),
    ],
)
def test_configuration_error_states_cause_and_omits_secret(monkeypatch, arguments, secret, expected_message):
    monkeypatch.setenv("SITE_SECRET", secret)
    with pytest.raises(StoreError, match=expected_message) as raised:
        AzureStorage(*arguments).check_writable()
    assert "hunter2" not in "".join(traceback.format_exception(raised.value))


def test_file_exceeding_block_limit_is_rejected(azure_storage, monkeypatch):
    monkeypatch.setattr("databases.storage.azure.blocks.MAX_BLOCKS", 2)
    azure_storage.write_file("f/a", DATA[: 3 * AZURE_BLOCK_BYTES])
    assert azure_storage.read_file("f/a") == DATA[: 3 * AZURE_BLOCK_BYTES]
    with pytest.raises(StoreError, match=r"f/b: it exceeds the blob size limit of 12\.3 kB"):
        azure_storage.write_file("f/b", DATA[: 3 * AZURE_BLOCK_BYTES + 1])


def test_finish_stages_buffered_data_without_committing_blob(azure_storage, azure_proxy, monkeypatch):
    monkeypatch.setattr("databases.storage.azure.blocks.MAX_IDLE_BUFFER_BYTES", 100)
    writer = azure_storage.open_writer("f/a")
    writer.write(DATA[:200])
    writer.finish()
    assert azure_storage.list_sizes("f") == {}
    writer.commit(compute_sha256(DATA[:200]))
    assert (
        [request.body for request in azure_proxy.get_requests("PUT block")]
        == [DATA[:200]]
        == [azure_storage.read_file("f/a")]
    )
