"""Gives a tenant's executions what the settings say: its network, credentials, variables and time zone."""

import os

from kovan.settings.service import RunningSettings
from kovan_common.constants import DEFAULT_TENANT
from kovan_engine.http.client import HttpClient
from kovan_engine.model.ai_memories import Lifetimes
from kovan_engine.model.credentials import Credentials
from kovan_engine.node.services import Services


def services_of(tenant: str, settings: RunningSettings, base_url: str = "http://localhost:5678/") -> Services:
    """The caller adds the requester, and closes `http`."""
    is_default = tenant == DEFAULT_TENANT
    return Services(
        http=HttpClient(settings.network, public_only=not is_default, response_mib=settings.http_response_mib),
        credentials=Credentials(settings.credentials, os.environ, tenant),
        ai_lifetimes=Lifetimes(settings.conversation_ttl_hours, settings.vector_store_ttl_hours),
        timezone=settings.timezone,
        variables=settings.variables[tenant],
        environment=settings.environment if is_default else None,
        base_url=settings.base_url or base_url,
        waiting_prefix=settings.waiting_prefix,
        form_waiting_prefix=settings.form_waiting_prefix,
    )
