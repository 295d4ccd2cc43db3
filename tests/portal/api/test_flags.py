from core.flags import get_flag


def test_flag_override_is_audited_and_can_be_reset(api_client):
    flag = api_client.send_request("PUT", "flags/NIGHTLY_SYNC", {"value": False}).json()
    assert (get_flag("NIGHTLY_SYNC"), flag["default"], flag["changed_by"]) == (
        False,
        True,
        "token:operate",
    )
    assert not api_client.send_request("PUT", "flags/NIGHTLY_SYNC", {"value": None}).json()["overridden"]
    assert get_flag("NIGHTLY_SYNC")
