"""The metadata JSON file that accompanies each NCBI database, which ElasticBLAST reads."""

import json
from collections.abc import Mapping
from datetime import datetime

from databases.blastdb.taxonomy import TAXONOMY_FILES
from databases.blastdb.volumes import VolumeSet

DBTYPE_LABELS = {"nucl": "Nucleotide", "prot": "Protein"}


def get_metadata_name(db: str, dbtype: str) -> str:
    return f"{db}-{dbtype}-metadata.json"


def render_metadata(db: str, volumes: VolumeSet, sizes: Mapping[str, int], updated_at: datetime) -> bytes:
    file_names = sorted(sizes.keys() - {get_metadata_name(db, volumes.dbtype), *TAXONOMY_FILES})
    cached_extensions = (f".{volumes.dbtype[0]}in", f".{volumes.dbtype[0]}sq")
    metadata = {
        "dbname": db,
        "version": "1.1",
        "dbtype": DBTYPE_LABELS[volumes.dbtype],
        "description": volumes.title,
        "number-of-letters": volumes.letter_count,
        "number-of-sequences": volumes.sequence_count,
        "files": file_names,
        "last-updated": f"{updated_at:%Y-%m-%dT%H:%M:%S}",
        "bytes-total": sum(sizes[name] for name in file_names),
        "bytes-to-cache": sum(sizes[name] for name in file_names if name.endswith(cached_extensions)),
        "number-of-volumes": len(volumes.volumes),
    }
    return json.dumps(metadata, indent=2).encode() + b"\n"
