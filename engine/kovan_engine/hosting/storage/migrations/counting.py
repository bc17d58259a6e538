"""The triggers that keep `tenant_usage` in step with a table. Released migrations use this, so its SQL must stay."""

from alembic import op


def keep_counting(table: str, size: str, backlog: str, columns: str) -> None:
    """`size` and `backlog` are what a `{row}` adds to its tenant's usage, and `columns` those on which they depend."""
    on_postgresql = op.get_bind().dialect.name == "postgresql"
    events = {"INSERT": {"NEW": "+"}, f"UPDATE OF {columns}": {"NEW": "+", "OLD": "-"}, "DELETE": {"OLD": "-"}}
    for event, signs in events.items():
        name = f"count_{event.split()[0].lower()}_on_{table}"
        changes = (
            "".join(f" {sign} ({term.format(row=row)})" for row, sign in signs.items()) for term in (size, backlog)
        )
        add = f"""INSERT INTO tenant_usage (tenant, writer, bytes, backlog)
            VALUES ({next(iter(signs))}.tenant, {"pg_backend_pid()" if on_postgresql else 0}, {", ".join(changes)})
            ON CONFLICT (tenant, writer) DO UPDATE
            SET bytes = tenant_usage.bytes + excluded.bytes, backlog = tenant_usage.backlog + excluded.backlog;"""
        action = f"BEGIN {add} END"
        if on_postgresql:
            op.execute(
                f"""CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql
                AS $$ BEGIN {add} RETURN NULL; END $$"""
            )
            action = f"EXECUTE FUNCTION {name}()"
        op.execute(f"CREATE TRIGGER {name} AFTER {event} ON {table} FOR EACH ROW {action}")
