import os
import re
import subprocess

import requests

from tests.support.depot import Depot


def test_demo_runs_without_blast_and_prints_valid_credentials(tmp_path):
    depot = Depot(tmp_path / "home")
    demo_env = {"PATH": os.devnull, "DATABASE_URL": f"sqlite:///{tmp_path}/real.sqlite3"}
    demo = depot.start("demo", "--bind", "127.0.0.1:0", env=demo_env, stdout=subprocess.PIPE)
    try:
        lines = [
            next(line for line in demo.stdout if line.startswith(prefix))
            for prefix in ("Portal:", "User:", "Password:")
        ]
        url, username, password = (line.split()[1] for line in lines)
        session = requests.Session()
        login_page = session.get(url)
        fields = {
            "username": username,
            "password": password,
            "csrfmiddlewaretoken": session.cookies["csrftoken"],
        }
        page = session.post(login_page.url, fields).text
        assert "demo_prot" in session.get(f"{url}admin/databases/database/").text
        assert session.get(url + re.findall(r'"/(static/[^"]+\.css)', page)[0]).ok
        assert (depot.store_root / "demo_nucl/taxdb.btd").exists()
        assert (depot.home / "merged.tsv").stat().st_size
        assert not (tmp_path / "real.sqlite3").exists()
        demo.terminate()
        assert demo.wait(60) == 0
    finally:
        depot.close()


def test_demo_rejects_non_demo_home(depot):
    assert "is not a demo home" in depot("demo", "--bind", "127.0.0.1:0", expected_status=1).stderr
