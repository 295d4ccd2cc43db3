from core.admin import flags  # noqa: F401
