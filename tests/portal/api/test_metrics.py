from prometheus_client.parser import text_string_to_metric_families


def test_metrics_reflect_sql_state(api_client, database):
    database.update_fields(error="The sync failed.")
    families = text_string_to_metric_families(api_client.send_request("GET", "metrics").text)
    values = {
        (sample.name.removeprefix("blastdepot_"), *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }
    assert values["database_size_bytes", "nt"] == 1000
    assert (
        values["database_failed", "nt"] == values["database_leases", "nt"] == values["jobs", "succeeded"] == 1
    )
    assert values["database_damaged", "nt"] == values["process_up", "beat"] == 0
    assert values["database_live_timestamp_seconds", "nt"] == database.live.live_at.timestamp()
    assert values["store_free_bytes", "local"] > 0
