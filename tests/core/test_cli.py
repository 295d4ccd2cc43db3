import subprocess
import sys


def test_blocked_thread_does_not_delay_exit():
    code = """
from concurrent.futures import ThreadPoolExecutor
from threading import Event, Thread
from core.cli import run_and_exit
handler = Thread(target=ThreadPoolExecutor().submit, args=[Event().wait], daemon=True)
handler.start()
handler.join()
run_and_exit(lambda: print("done") or 3)
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=60)
    assert (result.returncode, result.stdout) == (3, b"done\n")
