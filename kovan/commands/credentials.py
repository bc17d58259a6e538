"""Keep the credentials that workflows use, encrypted, in the store of `kovan serve`.

It works on the store in KOVAN_HOME, or the one that DB_TYPE and DB_POSTGRESDB_* name. Servers and workers that run
notice a change within two seconds. A secret is never taken from the command line, and never printed.

  KOVAN_ENCRYPTION_KEY   the key (by default the file `encryption-key` in KOVAN_HOME, made on first use)
  N8N_ENCRYPTION_KEY     for `import`: the key of the n8n that made an encrypted export
"""

import argparse
import asyncio
import sys
from pathlib import Path

from kovan.credentials.fields import read_fields
from kovan.credentials.keyring import STORE, Keyring
from kovan.credentials.n8n_export import read_export
from kovan.credentials.types import Types
from kovan.credentials.visitor import StoreVisitor
from kovan.errors import UsageError
from kovan.run_display import show_json, show_text
from kovan.services import services_of
from kovan.settings.encryption import N8N_KEY_VARIABLE
from kovan.settings.service import running_settings
from kovan.settings.variables import Variables
from kovan.text_table import print_table
from kovan_common.constants import DEFAULT_TENANT
from kovan_engine.errors import NodeError
from kovan_engine.model.credentials import Credential
from kovan_engine.model.renewals import CredentialsUnavailable

EXIT_FAILED = 1
REDIRECT_URI = "http://localhost:5677/callback"
COLUMNS = {"id": "ID", "name": "NAME", "type": "TYPE", "state": "STATE", "source": "SOURCE"}
ACTIONS = {
    "add": "store one: its fields are asked for, or read from standard input as a JSON object",
    "import": "store those that `n8n export:credentials` wrote, encrypted or not",
    "list": "all of a tenant, also those in files and variables",
    "connect": "have a user grant an OAuth2 credential access",
    "test": "try one against its vendor",
    "remove": "delete a stored one, with its tokens",
    "reset": "after the key is lost: delete all stored credentials and tokens, of every tenant",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_subparsers(dest="action", required=True)
    actions = {name: group.add_parser(name, help=summary, description=summary) for name, summary in ACTIONS.items()}
    actions["add"].add_argument("name", metavar="NAME", help="as the workflow's nodes call it")
    actions["add"].add_argument("--type", required=True, help="such as httpHeaderAuth or slackOAuth2Api")
    actions["add"].add_argument("--id", help="as the workflow's nodes have it; without it they go by the name")
    actions["add"].add_argument("--replace", action="store_true", help="in place of the one with this id or name")
    actions["import"].add_argument("path", type=Path, metavar="PATH", help="a file, a folder, or - for standard input")
    actions["list"].add_argument("--json", action="store_true")
    for name in ("connect", "test", "remove"):
        actions[name].add_argument("name", metavar="NAME", help="its name or id")
    actions["connect"].add_argument(
        "--redirect-uri", default=REDIRECT_URI, metavar="URI", help=f"one that the vendor knows ({REDIRECT_URI})"
    )
    actions["connect"].add_argument("--no-pkce", action="store_true", help="for a vendor that refuses PKCE")
    actions["test"].add_argument("--url", help="send it in a GET to this address, in place of its type's own test")
    actions["reset"].add_argument("--yes", action="store_true", help="confirm it")
    for name in ACTIONS.keys() - {"reset"}:
        actions[name].add_argument("--tenant", default=DEFAULT_TENANT)
    parser.set_defaults(tenant=DEFAULT_TENANT)


def main(options: argparse.Namespace) -> int:
    try:
        asyncio.run(_Command(options).perform())
    except CredentialsUnavailable as error:
        raise UsageError(error.explanation) from None
    except NodeError as error:
        show_text(f"kovan: {error.message}\n{error.description or ''}".rstrip())
        return EXIT_FAILED
    return 0


class _Command:
    def __init__(self, options: argparse.Namespace) -> None:
        self._options, self._variables = options, Variables()
        settings = running_settings(self._variables)
        if options.tenant not in settings.variables:
            raise UsageError(f"There is no tenant {options.tenant!r}. Set KOVAN_CONFIG as it is for `kovan serve`.")
        self._services = services_of(options.tenant, settings)
        store = StoreVisitor(self._variables, settings.home, options.tenant)
        self._keyring = Keyring(self._services.credentials, store, options.tenant)
        self._types = Types(self._services, self._variables, options.tenant)

    async def perform(self) -> None:
        async with self._types:
            await self._keyring.load()
            await getattr(self, f"_{self._options.action}")()

    async def _add(self) -> None:
        options = self._options
        blank = Credential(options.type, {}, options.name, options.id)
        if self._keyring.earlier(blank) and not options.replace:
            raise UsageError(f"{options.id or options.name!r} is stored already. Add --replace to give it anew.")
        fields = read_fields(options.type, await self._types.fields(options.type))
        [added] = await self._store([Credential(options.type, fields, options.name, options.id)])
        print(f"Stored {added.name!r} with the id {added.id}.")
        if await self._keyring.state_of(added) == "not connected":
            print(f"Next, run: kovan credentials connect {added.id}{self._tenant_option()}")

    async def _import(self) -> None:
        found = read_export(self._options.path, self._variables.text(N8N_KEY_VARIABLE, None, secret=True))
        replaced = sum(self._keyring.earlier(each) is not None for each in found)
        await self._store(found)
        print(f"Stored {len(found)} credentials: {len(found) - replaced} new, {replaced} replaced.")

    async def _list(self) -> None:
        rows = [
            {"id": each.id, "name": each.name, "type": each.type}
            | {"state": await self._keyring.state_of(each), "source": source}
            for source, each in self._keyring.listed()
        ]
        show_json(rows) if self._options.json else print_table(COLUMNS, rows, most=200)
        if problem := self._services.credentials.stored.problem:
            raise UsageError(problem)

    async def _connect(self) -> None:
        from kovan.credentials.consent import obtain_token

        credential = self._keyring.named(self._options.name)
        complete = await self._types.connectable(credential)
        await self._keyring.prepare_to_store()  # before the user goes to any trouble
        uri, pkce = self._options.redirect_uri, not self._options.no_pkce
        token = await obtain_token(self._services.http, complete, uri, pkce=pkce)
        await self._keyring.keep_token(credential, token)
        print(f"Connected {credential.name!r}.")
        if token.get("expires_in") and not token.get("refresh_token"):
            show_text(
                "kovan: The vendor gave no refresh token, so access will end. Look for an offline scope or option."
            )

    async def _test(self) -> None:
        credential = self._keyring.named(self._options.name)
        print(f"{credential.name!r} works: {await self._types.test(credential, self._options.url)}.")

    async def _remove(self) -> None:
        print(f"Removed {(await self._keyring.remove(self._options.name)).name!r}.")

    async def _reset(self) -> None:
        if not self._options.yes:
            raise UsageError("This deletes the stored credentials and tokens of every tenant. Add --yes to do so.")
        await self._keyring.reset()
        print("Deleted all stored credentials and tokens.")

    async def _store(self, credentials: list[Credential]) -> list[Credential]:
        stored = await self._keyring.put(credentials)
        for source, given in self._keyring.listed():
            if source != STORE and any(_overrides(given, each) for each in stored):
                print(f"kovan: {given.name!r} is also in {source}, which overrides the store.", file=sys.stderr)
        return stored

    def _tenant_option(self) -> str:
        return "" if self._options.tenant == DEFAULT_TENANT else f" --tenant {self._options.tenant}"


def _overrides(given: Credential, stored: Credential) -> bool:
    return given.type == stored.type and (str(given.id) == stored.id or given.name == stored.name)
