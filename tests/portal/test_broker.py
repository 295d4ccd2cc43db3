import sqlite3
from contextlib import closing

from portal.server import broker


def test_only_consumed_messages_are_deleted(settings, tmp_path):
    from kombu import Connection

    settings.BROKER_FILE = tmp_path / "broker.sqlite3"
    settings.CELERY_BROKER_URL = f"sqla+sqlite:///{settings.BROKER_FILE}"
    broker.prepare_embedded_broker()
    with Connection(settings.CELERY_BROKER_URL) as connection, connection.SimpleQueue("quick") as queue:
        queue.put("first")
        queue.put("second")
        queue.get_nowait().ack()
        broker.delete_consumed_messages()
        (remaining_message := queue.get_nowait()).ack()
    assert remaining_message.payload == "second"
    with closing(sqlite3.connect(settings.BROKER_FILE)) as sqlite_connection:
        assert sqlite_connection.execute("SELECT count(*) FROM kombu_message").fetchone() == (1,)
