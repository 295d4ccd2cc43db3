"""Runs a one-node Slurm cluster on loopback."""

import getpass
import os
import signal
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.support.services import ServiceProcess, find_free_port, find_program, wait_until

CONFIGURATION = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={controller_port}
SlurmdPort={node_port}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={directory}/munge.sock
StateSaveLocation={directory}/state
SlurmdSpoolDir={directory}/spool
SlurmctldPidFile={directory}/slurmctld.pid
SlurmdPidFile={directory}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
NodeName=localhost NodeAddr=127.0.0.1 CPUs=4
PartitionName=main Nodes=localhost Default=YES
PartitionName=long Nodes=localhost
"""


@contextmanager
def run_slurm():
    """Yield the value for SLURM_CONF."""
    # A socket's path is limited to about 100 characters, which pytest's directories can exceed.
    with tempfile.TemporaryDirectory(prefix="slurm-") as directory_name, ExitStack() as stack:
        directory, controller_port, node_port = Path(directory_name), find_free_port(), find_free_port()
        configuration_path, key_path = directory / "slurm.conf", directory / "munge.key"
        configuration_path.write_text(
            CONFIGURATION.format(
                directory=directory,
                user=getpass.getuser(),
                controller_port=controller_port,
                node_port=node_port,
            )
        )
        key_path.touch(0o600)
        key_path.write_bytes(os.urandom(1024))
        options = {
            "key-file": key_path,
            "socket": directory / "munge.sock",
            "pid-file": directory / "munge.pid",
            "seed-file": directory / "munge.seed",
        }
        command = [
            find_program("munged", "/usr/sbin"),
            "-F",
            "-f",
            *(f"--{name}={path}" for name, path in options.items()),
        ]
        munged = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
        stack.callback(munged.kill)
        wait_until(options["socket"].exists, "munged")
        environment = os.environ | {"SLURM_CONF": str(configuration_path)}
        for arguments, port in (
            (["slurmctld", "-D"], controller_port),
            (["slurmd", "-D", "-N", "localhost"], node_port),
        ):
            command = [find_program(arguments[0], "/usr/sbin"), *arguments[1:]]
            stack.enter_context(ServiceProcess(command, port, signal.SIGTERM, env=environment))
        wait_until(
            lambda: (
                "idle" in subprocess.run(["sinfo"], env=environment, capture_output=True, text=True).stdout
            ),
            "an idle node",
        )
        yield configuration_path
