"""Bring a database to the newest schema, in one transaction. Its SQLAlchemy URL comes on standard input."""

import sys
from pathlib import Path

import sqlalchemy
from alembic import command
from alembic.config import Config

# Several processes may start at once. The others wait here, and then find nothing to do.
TAKE_LOCK = {"sqlite": "BEGIN IMMEDIATE", "postgresql": "SELECT pg_advisory_xact_lock(hashtext('kovan migrations'))"}


def main() -> None:
    engine = sqlalchemy.create_engine(sys.stdin.read())
    with engine.begin() as connection:
        connection.exec_driver_sql(TAKE_LOCK[engine.dialect.name])
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
        command.upgrade(config, "head")
    engine.dispose()


if __name__ == "__main__":
    main()
