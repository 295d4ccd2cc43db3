import subprocess
import sys

from tests.support.offline.loopback_only import is_loopback_host


def test_subprocesses_load_loopback_guard():
    code = "import sys; assert 'loopback_only' in sys.modules"
    assert subprocess.call([sys.executable, "-c", code]) == 0
    assert is_loopback_host("127.0.0.1")
    assert not is_loopback_host("mirror.invalid")
