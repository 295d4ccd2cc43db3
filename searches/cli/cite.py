"""`blastdepot cite` prints a sentence for a methods section."""

import json
from pathlib import Path

from databases.cli.locate import create_parser, find_version
from searches.engine.citation import cite_database, cite_search, describe_database
from searches.engine.exceptions import SearchError
from searches.engine.provenance import PROVENANCE_SUFFIX

MAX_PROVENANCE_BYTES = 10 << 20


def run_cite(argv: list[str]) -> int:
    parser = create_parser(
        "cite", "Print a sentence for a methods section, about a database or a finished search."
    )
    parser.add_argument(
        "subject",
        metavar="DB_OR_PROVENANCE_FILE",
        help=f"a database, or a search's output or its {PROVENANCE_SUFFIX} file",
    )
    parser.add_argument("--version", metavar="LABEL", help="the database's version (default: the live one)")
    options = parser.parse_args(argv)
    path = Path(options.subject + PROVENANCE_SUFFIX)
    if (
        path.is_file()
        or (path := Path(options.subject)).is_file()
        or path.suffix == ".json"
        or "/" in options.subject
    ):
        sentence = _cite_file(path)
    else:
        version = find_version(options.subject, options.version, options.store)
        sentence = cite_database(describe_database(version))
    print(sentence)
    return 0


def _cite_file(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return cite_search(json.loads(file.read(MAX_PROVENANCE_BYTES)))
    except OSError as error:
        raise SearchError(f"Cannot read {path}: {error.strerror}.") from None
    except ValueError, LookupError, TypeError, AttributeError, RecursionError:
        raise SearchError(
            f"{path} is not a provenance file. `blastdepot search` writes one beside its -out file."
        ) from None
