from accounts.admin import tokens, users  # noqa: F401
