from core.flags import get_flag, list_flags
from tests.support.pages import get_page_text

FLAGS_URL = "/admin/constance/config/"


def test_flag_override_is_audited_and_can_be_reset(operator_client):
    assert not any(flag["overridden"] for flag in list_flags())
    for _ in range(2):
        page_text = get_page_text(operator_client.post(FLAGS_URL, {"set": "NIGHTLY_SYNC=off"}, follow=True))
    assert not get_flag("NIGHTLY_SYNC")
    assert page_text.count("operator Nightly sync Set to off. Previous value: on.") == 1
    operator_client.post(FLAGS_URL, {"set": "NIGHTLY_SYNC=environment"})
    nightly_flag = next(flag for flag in list_flags() if flag["name"] == "NIGHTLY_SYNC")
    assert (nightly_flag["value"], nightly_flag["overridden"], nightly_flag["changed_by"]) == (
        True,
        False,
        "operator",
    )
    assert operator_client.post(FLAGS_URL, {"set": "SECRET_KEY=on"}).status_code == 400
