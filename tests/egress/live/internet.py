"""A server's host and an internet beside it, joined by one cable and to nothing else."""

import shlex
from collections import Counter
from contextlib import ExitStack, closing

from egress.authority import Authority
from tests.egress.live.namespaces import Namespace
from tests.egress.live.origins import Echo, Listener, Resolver, Web

# Public by every table, and set aside (RFC 7535) for traffic that should go nowhere.
OWN, PUBLIC = "192.31.196.1", "192.31.196.10"
PRIVATE = "10.9.9.9"
REAL_NAMES = "registry.npmjs.org pypi.org files.pythonhosted.org deb.debian.org github.com"
NAMES = {
    "*": [PUBLIC],
    "missing.example.test": [],
    "inside.example.test": [PRIVATE],
    "self.example.test": [OWN],
    "loopback.example.test": ["127.0.0.1"],
    "mapped.example.test": ["::ffff:127.0.0.1"],
    "nat64.example.test": [f"64:ff9b::{PRIVATE}"],
    "mixed.example.test": ["127.0.0.1", PUBLIC],
    "rebinding.example.test": [[PUBLIC], ["127.0.0.1"]],
}


class Internet(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.heard, self.heard_at_home = folder, [], []
        self.progress = Counter()
        self.home, self.outside = (self.enter_context(closing(Namespace())) for _ in range(2))
        self.home.ip(
            f"link add cable type veth peer name cable netns {self.outside.path}",
            f"addr add {OWN}/24 dev cable",
            "link set cable up",
            f"route add {PRIVATE} dev cable",
        )
        self.outside.ip(
            f"addr add {PUBLIC}/24 dev cable", f"addr add {PRIVATE} dev cable", "link set cable up"
        )
        authority = Authority(Authority.generate())
        self.root = folder / "root.pem"
        self.root.write_bytes(authority.certificate)
        names = ("*.example.test", "example.test", "*.other.test", PUBLIC, *REAL_NAMES.split())
        trusted, forged = authority.serving(*names), Authority(Authority.generate()).serving(*names)
        shared = {"sites": folder / "sites", "progress": self.progress}
        with self.outside.entered():
            for port, tls in (
                (80, None),
                (8080, None),
                (443, trusted),
                (8443, trusted),
                (9443, forged),
            ):
                self.keep(Listener(port, Web, tls, heard=self.heard, **shared))
            self.keep(Listener(7, Echo))
            self.keep(Listener(22, Echo, banner=b"SSH-2.0-test\r\n"))
        with self.home.entered():
            self.keep(Listener(80, Web, heard=self.heard_at_home, **shared))
            self.resolver = self.keep(Resolver(NAMES))

    def keep(self, closable):
        return self.enter_context(closing(closable))

    def connect(self, server, script=""):
        """Gives a server that has yet to start our resolver, in a mount namespace of its own."""
        for name, text in {
            "resolv.conf": "nameserver 127.0.0.1",
            "nsswitch.conf": "hosts: files dns",
        }.items():
            (self.folder / name).write_text(f"{text}\n")
            script += f"mount --bind {shlex.quote(str(self.folder / name))} /etc/{name} && "
        unshare = ["unshare", "--mount", "--propagation", "slave"]
        server.command = [*unshare, "sh", "-c", script + 'exec "$@"', "sh", *server.command]
        return server

    def requests_with(self, mark):
        return [one for one in self.heard if mark in one.target]

    def lookups_of(self, word):
        return [name for name, _ in self.resolver.asked if word in name]
