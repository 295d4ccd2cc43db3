"""Access control settings: host names, the TLS proxy, the sign-in rate limit and single sign-on."""

from datetime import timedelta
from importlib.util import find_spec
from urllib.parse import urlsplit

from core.environment import get_boolean, get_list, get_string, translate_setting_errors
from core.exceptions import DepotError

LOOPBACK_HOSTS = ["localhost", "127.0.0.1", "[::1]"]
ALLOWED_HOSTS = [*LOOPBACK_HOSTS, *get_list("BLASTDEPOT_ALLOWED_HOSTS")]
with translate_setting_errors(
    "BLASTDEPOT_ALLOWED_HOSTS", "a comma-separated list of host names with no scheme or port"
):
    if any("/" in host or " " in host or ":" in host.rpartition("]")[2] for host in ALLOWED_HOSTS):
        raise ValueError

TLS_PROXY = get_boolean("BLASTDEPOT_TLS_PROXY", False)
if TLS_PROXY:
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_REDIRECT_EXEMPT = [r"^healthz$"]
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True

LOGIN_URL = "admin:login"
LOGIN_REDIRECT_URL = "admin:index"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("UserAttributeSimilarity", "MinimumLength", "CommonPassword", "NumericPassword")
]
AUTHENTICATION_BACKENDS = ["axes.backends.AxesStandaloneBackend", "django.contrib.auth.backends.ModelBackend"]
SECURITY_APPS = ["axes"]
SECURITY_MIDDLEWARE = [
    "accounts.api_middleware.normalize_api_responses",
    "accounts.sign_in.restrict_uploads_to_staff",
    "axes.middleware.AxesMiddleware",
]

# Lock out by user name and address together, so that an attacker cannot lock out staff at other addresses.
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_FAILURE_LIMIT = "accounts.sign_in.get_failure_limit"
AXES_CLIENT_IP_CALLABLE = "accounts.sign_in.get_client_address"
AXES_COOLOFF_TIME = timedelta(minutes=15)
AXES_COOLOFF_MESSAGE = "Too many failed sign-ins. Try again in 15 minutes."
AXES_RESET_ON_SUCCESS = True
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False
AXES_ENABLE_RETRY_AFTER_HEADER = True
AXES_ENABLE_ADMIN = False
AXES_VERBOSE = False

OIDC_ISSUER = get_string("BLASTDEPOT_OIDC_ISSUER")
OIDC_CLAIM = get_string("BLASTDEPOT_OIDC_CLAIM", "email")


def _get_oidc_app_config() -> dict[str, object]:
    if not find_spec("allauth"):
        raise DepotError(
            "BLASTDEPOT_OIDC_ISSUER is set, but the sso extra is missing. Install blastdepot[sso]."
        )
    with translate_setting_errors(
        "BLASTDEPOT_OIDC_ISSUER", "an https:// URL, and for Entra ID that of your own tenant"
    ):
        issuer = urlsplit(OIDC_ISSUER.lower())
        multi_tenant_segments = {"common", "organizations", "consumers"} & set(issuer.path.split("/"))
        if multi_tenant_segments or (issuer.scheme != "https" and issuer.hostname not in LOOPBACK_HOSTS):
            raise ValueError
    client_id, client_secret = (
        get_string("BLASTDEPOT_OIDC_CLIENT_ID"),
        get_string("BLASTDEPOT_OIDC_CLIENT_SECRET"),
    )
    if not (client_id and client_secret):
        raise DepotError("Single sign-on needs BLASTDEPOT_OIDC_CLIENT_ID and BLASTDEPOT_OIDC_CLIENT_SECRET.")
    options = {"server_url": OIDC_ISSUER.rstrip("/"), "oauth_pkce_enabled": True, "fetch_userinfo": False}
    return {
        "provider_id": "sso",
        "name": "SSO",
        "client_id": client_id,
        "secret": client_secret,
        "settings": options,
    }


if OIDC_ISSUER:
    SOCIALACCOUNT_PROVIDERS = {"openid_connect": {"APPS": [_get_oidc_app_config()]}}
    SOCIALACCOUNT_ADAPTER = "accounts.sso.StaffOnlyAdapter"
    SOCIALACCOUNT_ONLY = True
    ACCOUNT_EMAIL_VERIFICATION = "none"
    SECURITY_APPS += [
        "allauth",
        "allauth.account",
        "allauth.socialaccount",
        "allauth.socialaccount.providers.openid_connect",
    ]
    SECURITY_MIDDLEWARE.insert(0, "allauth.account.middleware.AccountMiddleware")
