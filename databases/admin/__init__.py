from databases.admin import catalog, database, leases, nightly_runs, schedules, sources, stores, versions  # noqa: F401
