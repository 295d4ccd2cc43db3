from django.conf import settings
from django.db.backends.postgresql import base


class DatabaseWrapper(base.DatabaseWrapper):
    def init_connection_state(self) -> None:
        super().init_connection_state()
        lock_timeout_ms = round(settings.SQL_LOCK_SECONDS * 1000)
        # The idle timeout is shorter, so that a waiting process acquires the lock of a suspended one.
        # SET, because connection poolers reject these as startup parameters.
        self.connection.execute(
            f"SET lock_timeout = {lock_timeout_ms};"
            f"SET idle_in_transaction_session_timeout = {lock_timeout_ms * 2 // 3}"
        )
