"""An API client that follows the manual."""

import time

import requests

SHARD_ROWS = [
    "query\tsubject_a\t100.000\t50\t0\t0\t1\t50\t1\t50\t1.00e-20\t93.5\n",
    "query\tsubject_b\t100.000\t60\t0\t0\t1\t60\t1\t60\t1.00e-25\t111\n",
]
MERGED_ROWS = SHARD_ROWS[1] + SHARD_ROWS[0]


class PortalClient:
    def __init__(self, url, token):
        self.url = url
        self._headers = {"Authorization": f"Bearer {token}"}

    def call(self, method, path, expected_status=None, **options):
        url = f"{self.url}/api/{path}"
        response = requests.request(method, url, headers=self._headers, timeout=60, **options)
        assert response.status_code == expected_status if expected_status else response.ok, response.text
        return response

    def get_json(self, path):
        return self.call("GET", path).json()

    def wait_until_inactive(self, path, timeout=90):
        deadline = time.monotonic() + timeout
        while (resource := self.get_json(path))["active"]:
            assert time.monotonic() < deadline, f"{path} is still active after {timeout} s."
            time.sleep(0.1)
        return resource


def run_merge(client):
    files = [("files", (f"shard_{index:02}.out", row)) for index, row in enumerate(SHARD_ROWS)]
    merge = client.call("POST", "merges", files=files).json()
    assert client.wait_until_inactive(f"merges/{merge['id']}")["state"] == "succeeded"
