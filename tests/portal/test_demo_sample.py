import pytest

from databases.sources.catalog import MANIFEST_NAME, parse_manifest
from databases.sources.exceptions import NotFoundError
from portal.demo.layout import SAMPLE_DIRECTORY, SOURCE_KINDS, publish_sample
from portal.demo.server import Server


def test_sample_is_smaller_than_400_kb():
    assert sum(file.stat().st_size for file in SAMPLE_DIRECTORY.glob("*/*")) < 400_000


@pytest.mark.parametrize("kind", SOURCE_KINDS)
def test_mirror_serves_only_the_sample_and_needs_no_blast(tmp_path, monkeypatch, http_client, kind):
    monkeypatch.setenv("PATH", "")
    (tmp_path / "private").write_text("outside the mirror root")
    layout = publish_sample(tmp_path / "site", kind)
    with Server(layout.root, kind) as server:
        directory_url = server.url if kind == "archives" else f"{server.url}{layout.snapshot}/"
        entries = parse_manifest(http_client.fetch_document(directory_url + MANIFEST_NAME, 1 << 20))
        with pytest.raises(NotFoundError):
            http_client.fetch_document(server.url + "..%2Fprivate", 100)
    assert {db: entry["number-of-volumes"] for db, entry in entries.items()} == {
        "demo_nucl": 4,
        "demo_prot": 1,
    }
