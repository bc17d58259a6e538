"""How the operator wants connections made: to which addresses, through which proxy, and trusting whom."""

import os
import re
import ssl
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from kovan_common import log
from kovan_common.network.addresses import AddressPolicy, AddressRefused, host_allowed

_CERTIFICATE = r"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----"


@dataclass(frozen=True, kw_only=True)
class NetworkRules:
    addresses: AddressPolicy = field(default_factory=AddressPolicy)
    proxy_variables: Mapping[str, str] = field(default_factory=dict, repr=False)  # a proxy's URL may hold a password
    extra_ca_file: str | None = None
    # By integration package, the only hosts that it may reach. The entry `*` is for packages that have none.
    package_hosts: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    def check_packages(self, packages: Iterable[str], host: str, port: int | None) -> None:
        """Raises `AddressRefused` unless each may reach the host: packages in one process can act for each other."""
        for package in packages:
            entry = package if package in self.package_hosts else "*"
            hosts = self.package_hosts.get(entry, ("*",))
            if "*" not in hosts and not host_allowed(f"[{host}]" if ":" in host else host, port, hosts):
                remedy = f'Ask the operator to add it to integrations."{entry}".hosts in kovan.toml.'
                raise AddressRefused(f"a host that the package {package} may not reach", remedy)

    def proxy_for(self, scheme: str, host: str, port: int) -> str | None:
        """The proxy's URL, by n8n's reading of the variables, which differs from curl's and from Python's."""
        names = (f"npm_config_{scheme}_proxy", f"{scheme}_proxy", "npm_config_proxy", "all_proxy")
        if not self.proxy_variables or not (proxy := self._first_set(*names)):
            return None
        host = f"[{host}]" if ":" in host else host.lower()
        for entry in re.findall(r"[^,\s]+", self._first_set("npm_config_no_proxy", "no_proxy").lower()):
            name = entry.removesuffix(f":{port}")
            if host.endswith(name.removeprefix("*")) if name.startswith((".", "*")) else host == name:
                return None
        return proxy if "://" in proxy else f"{scheme}://{proxy}"

    def tls_context(self) -> ssl.SSLContext:
        """A new client context. It reads the host's authorities from disk, so the caller keeps it."""
        context = ssl.create_default_context()
        # From 3.13 Python demands extensions that many private authorities leave out, and that Node does without.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if self.extra_ca_file:
            try:
                context.load_verify_locations(self.extra_ca_file)
            except OSError as error:  # Node goes on without them too
                log.warning("extra_ca_certs_ignored", message=error.strerror, source=self.extra_ca_file)
        return context

    @cached_property
    def shared_tls_context(self) -> ssl.SSLContext:
        """For callers that change nothing in it."""
        return self.tls_context()

    @cached_property
    def authorities(self) -> str:
        """What `tls_context` trusts, as PEM. It holds certificates alone, though their files may also hold keys."""
        defaults, texts = ssl.get_default_verify_paths(), []
        paths = [defaults.cafile, self.extra_ca_file]
        with suppress(OSError):
            for entry in os.scandir(defaults.capath or ""):
                paths += [entry.path] if re.fullmatch(r"[0-9a-f]{8}\.\d+", entry.name) else []  # OpenSSL's index
        for path in filter(None, paths):
            with suppress(OSError), open(path, encoding="latin-1") as file:
                texts.append(file.read())
        return "\n".join(dict.fromkeys(re.findall(_CERTIFICATE, "\n".join(texts))))

    def _first_set(self, *names: str) -> str:
        spellings = (spelling for name in names for spelling in (name, name.upper()))
        return next(filter(None, map(self.proxy_variables.get, spellings)), "")
