"""The store's data tables for a process that does not keep the store open: `kovan run`, and `kovan tables`."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from kovan.errors import UsageError
from kovan.settings.folders import home_of
from kovan.settings.queue import postgres_address
from kovan.settings.variables import Variables
from kovan_engine.errors import NodeError

if TYPE_CHECKING:
    from kovan_engine.node.services import DataTables


@asynccontextmanager
async def open_tables(variables: Variables, tenant: str) -> AsyncIterator[DataTables]:
    """The store is made if there is none. Its code is slow to load, and so is imported only now."""
    from kovan.stores import open_store
    from kovan_engine.hosting.executing.data_tables import StoredTables

    try:
        async with open_store(home_of(variables), postgres_address(variables)) as store:
            yield StoredTables(store.tables, tenant)
    except UsageError as error:
        raise NodeError(str(error)) from None
