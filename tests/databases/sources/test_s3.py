from contextlib import closing

import pytest

from databases.sources.http import HttpClient
from databases.sources.s3 import S3Upstream
from portal.demo.layout import Layout
from portal.demo.server import Response, Server


class PrefixedBucket(Server):
    """Serves the layout under the prefix `mirror/blast/`, and accepts list requests only at `bucket_path`."""

    def __init__(self, root, bucket_path):
        super().__init__(root, "s3")
        self.bucket_path = bucket_path
        self.url = f"http://127.0.0.1:{self._http_server.server_port}{bucket_path}mirror/blast/"

    def build_response(self, request):
        if "list-type" not in request.query:
            return self._build_file_response(
                self.root / request.path.removeprefix(f"{self.bucket_path}mirror/blast/"), request
            )
        if request.path != self.bucket_path:
            return Response.from_bytes(b"NoSuchKey", "text/plain", 404)
        prefix = request.query["prefix"]
        inner_prefix = (
            prefix.removeprefix("mirror/blast/") if prefix.startswith("mirror/blast/") else "absent"
        )
        page = self.bucket.render_s3_page({"prefix": inner_prefix})
        return Response.from_bytes(page.replace(b"<Key>", b"<Key>mirror/blast/"), "application/xml")


@pytest.mark.parametrize("bucket_path", ["/", "/bucket/"], ids=["virtual host", "path style"])
def test_url_with_prefix_is_listed_at_bucket_root(nt, tmp_path, bucket_path):
    layout = Layout(tmp_path, "s3")
    layout.add_database("nt", nt.files)
    layout.write_manifest()
    with PrefixedBucket(tmp_path, bucket_path) as server, closing(HttpClient()) as client:
        upstream = S3Upstream(server.url, client)
        files = upstream.list_files(upstream.fetch_release(), "nt")
        assert {file.name: client.fetch_document(file.url, 1 << 20) for file in files} == nt.contents
