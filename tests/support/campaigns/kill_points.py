"""Runs a command in a process that sends itself SIGKILL immediately before its Nth step.

A step is a filesystem write, an SQL write or the start of a subprocess.
"""

import itertools
import multiprocessing
import os
import re
import signal
import sys

STEP_EVENTS = {"os.rename", "os.symlink", "os.link", "os.remove", "os.rmdir", "os.mkdir", "subprocess.Popen"}
SETTING_PREFIXES = ("BLASTDEPOT_", "BLASTDB", "CELERY_", "DATABASE_URL")
# Forking from a process that has imported the libraries saves most of the startup time.
_fork_context = multiprocessing.get_context("forkserver")
_fork_context.set_forkserver_preload(
    [
        "portal.cli.commands",
        "django.contrib.auth.password_validation",
        "django.db.models",
        "requests",
        "environ",
    ]
)


def run_command(arguments, env, directory, kill_point=0):
    """Return the exit status, the output and a list of steps. `directory` receives the log files.

    If `kill_point` is 0, the process is not killed and all steps are listed. Otherwise only that step is.
    """
    process = _fork_context.Process(
        target=_run_in_child, args=(list(map(str, arguments)), env, directory, kill_point)
    )
    process.start()
    process.join(120)
    process.kill()
    process.join()
    return (
        process.exitcode,
        (directory / "output").read_text(),
        (directory / "steps").read_text().splitlines(),
    )


def _run_in_child(arguments, env, directory, kill_point):
    from django.db.backends.signals import connection_created

    from portal.cli import main

    for name in [name for name in os.environ if name.startswith(SETTING_PREFIXES)]:
        del os.environ[name]
    os.environ |= env
    output, steps_log = (
        os.open(directory / name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC) for name in ("output", "steps")
    )
    os.dup2(output, 1)
    os.dup2(output, 2)
    step_numbers = itertools.count(1)

    def record_step(step):
        step_number = next(step_numbers)
        if not kill_point or step_number == kill_point:
            os.write(steps_log, f"{step}\n".encode())
        if step_number == kill_point:
            os.kill(os.getpid(), signal.SIGKILL)
            signal.pause()  # Signal delivery is asynchronous.

    def on_event(event, event_arguments):
        if event in STEP_EVENTS or (event == "open" and event_arguments[2] & (os.O_WRONLY | os.O_RDWR)):
            record_step(f"{event} {event_arguments[0]}")

    def on_query(execute, statement, *other_arguments):
        write_match = re.match(
            r'(INSERT|UPDATE|DELETE) [^"]*"(databases_\w+|jobs_job(?=" SET "state"))', statement
        )
        if write_match:  # Heartbeats are excluded, because their count depends on timing.
            record_step(f"SQL {write_match[1]} {write_match[2]}")
        return execute(statement, *other_arguments)

    def install_query_wrapper(connection, **_):
        if on_query not in connection.execute_wrappers:
            connection.execute_wrappers.append(on_query)

    main.start_django()
    from django.db import connection

    install_query_wrapper(connection)
    connection_created.connect(install_query_wrapper, weak=False)
    sys.addaudithook(on_event)
    sys.argv[1:] = arguments
    main.main()
