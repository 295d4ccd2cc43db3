"""The web settings with a temporary home. The developer's BLAST Depot environment variables are removed."""

import atexit
import os
import shutil
import sys
import tempfile
from pathlib import Path

from core.home import create_home
from databases.blastdb.process import OFFLINE_VARIABLES
from tests.support.offline.loopback_only import reject_external_hosts

SETTING_PREFIXES = (
    "BLASTDEPOT_",
    "BLASTDB",
    "CELERY_",
    "DATABASE_URL",
    "AZURE_",
    "BATCH_SIZE",
    "SLURM_",
    "SBATCH_",
)
FLAG_NAMES = ("PREPARE_DB_INCLUDE_TAXONOMY", "NIGHTLY_SYNC", "PAUSE_TRANSFERS", "EXTENDED_OUTFMT")

_root = Path(tempfile.mkdtemp(prefix="blastdepot-tests-"))
atexit.register(shutil.rmtree, _root, ignore_errors=True)
for _name in [name for name in os.environ if name.startswith(SETTING_PREFIXES + FLAG_NAMES)]:
    del os.environ[_name]
os.environ |= {
    "BLASTDEPOT_HOME": str(_root / "home"),
    "BLASTDEPOT_FIRST_RETRY_SECONDS": "0.01",
    **OFFLINE_VARIABLES,
    "PYTHONPATH": str(Path(__file__).parent / "offline"),
    "no_proxy": "*",
}
# Without cached bytecode, every subprocess would recompile the project.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.addaudithook(reject_external_hosts)
create_home()

from portal.settings.web import *  # noqa: E402, F403

if os.environ.get("TEST_ENGINE") == "postgresql":  # tests/conftest.py starts the server.
    DATABASES = {"default": {"ENGINE": "core.backends.postgresql", "NAME": "depot"}}
else:
    # Jobs connect from several threads, so the database cannot be in memory.
    DATABASES["default"]["TEST"] = {"NAME": str(_root / "test.sqlite3")}
CELERY_BROKER_URL = "memory://"
CELERY_BROKER_TRANSPORT_OPTIONS = {}
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
WHITENOISE_AUTOREFRESH = True  # Otherwise each test client scans all static files.
