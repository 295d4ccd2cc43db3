"""Describes the documented interface as sets of strings, using only the command and HTTP."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

from tests.released.client import PortalClient, run_merge

SUBCOMMANDS = {
    "source": ["add", "list", "default", "remove"],
    "store": ["add", "list", "default", "remove"],
    "token": ["create", "list", "revoke"],
}
API_PATHS = [
    "dashboard",
    "catalog",
    "databases",
    "databases/nt",
    "databases/nt/versions",
    "databases/nt/versions/live",
    "databases/nt/files",
    "databases/nt/shards/2",
    "jobs",
    "jobs/2",
    "jobs/2/log",
    "leases",
    "merges",
    "merges/1",
    "merges/1/files/merge-report.json",
    "flags",
    "flags/NIGHTLY_SYNC",
]


def describe_commands(depot):
    commands = re.findall(r"(?m)^  (\w+) ", depot("--help").stdout)
    commands += [f"{command} {name}" for command, names in SUBCOMMANDS.items() for name in names]
    with ThreadPoolExecutor(2) as pool:
        help_texts = pool.map(lambda command: depot(*command.split(), "--help").stdout, commands)
    entries = set(commands)
    for command, help_text in zip(commands, help_texts, strict=True):
        for declaration in re.findall(r"(?m)^  (-.*?)(?:  .*)?$", help_text):
            options = re.findall(r"(?<![\w-])--?[a-z][\w-]*", declaration)
            choices = ",".join(re.findall(r"\{(.*?)\}", declaration)).split(",")
            entries |= {f"{command} {option} {choice}".strip() for option in options for choice in choices}
    return entries


def describe_outputs(depot, mirror):
    """Return the entries of every machine-readable output, by section."""
    depot("source", "add", "mirror", "--kind", mirror.kind, "--url", mirror.url, "--default")
    depot("sync", "nt")
    depot("nightly")
    commands = {
        "status --json": ["status", "nt", "--json"],
        "status --at --json": ["status", "--at", "2999-01-01", "--json"],
        "catalog --json": ["catalog", "--json"],
        "shards --json": ["shards", "nt", 2, "--json"],
        "shards --search --json": ["shards", "nt", 2, "--json", "--search", "blastn -query q.fa -outfmt 6"],
    }
    documents = {name: json.loads(depot(*arguments).stdout) for name, arguments in commands.items()}
    documents["manifest"] = json.loads((depot.store_root / "nt/blastdepot-manifest.json").read_text())
    documents["stores.json"] = json.loads((depot.home / "stores.json").read_text())
    token = depot("token", "create", "snapshot", "--scope", "operate").stdout.strip()
    with depot.run_server() as url:
        client = PortalClient(url, token)
        run_merge(client)
        client.call("PUT", "flags/NIGHTLY_SYNC", json={"value": False})
        lease = client.call("POST", "leases", json={"database": "nt", "holder": "snapshot"}).json()
        documents["POST leases"] = lease
        documents["error"] = client.call("GET", "jobs?limit=0", expected_status=422).json()
        documents |= {f"GET {path}": client.get_json(path) for path in API_PATHS}
        routes = set(describe_routes(client.get_json("openapi.json")))
        metrics = client.call("GET", "metrics").text
    sections = {name: set(describe_json(document)) for name, document in documents.items()}
    gauges = set(re.findall(r"(?m)^# TYPE (\w+ \w+)", metrics))
    return sections | {"routes": routes, "metrics": gauges | set(re.findall(r"(?m)^(\w+\{\w+)=", metrics))}


def describe_json(value, path="$"):
    """Yield the path of each value, and its type unless it is null."""
    yield path
    if isinstance(value, dict):
        for key, item in value.items():
            yield from describe_json(item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from describe_json(item, f"{path}[]")
    elif value is not None:
        yield f"{path}: {'number' if type(value) in (int, float) else type(value).__name__}"


def describe_routes(openapi):
    schemas = openapi["components"]["schemas"]
    for path, operations in openapi["paths"].items():
        for method, operation in operations.items():
            route = f"{method.upper()} {path}"
            yield from (f"{route} -> {status}" for status in operation["responses"])
            yield from (f"{route} {item['in']} {item['name']}" for item in operation.get("parameters", []))
            for content in operation.get("requestBody", {}).get("content", {}).values():
                reference = re.search(r"#/components/schemas/(\w+)", json.dumps(content))
                schema = schemas[reference[1]] if reference else content["schema"]
                yield from (f"{route} body {name}" for name in schema.get("properties", {}))
