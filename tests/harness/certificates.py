"""A private CA as operators make one, with openssl's defaults, and a server's certificate."""

import ssl
import subprocess
from pathlib import Path
from typing import NamedTuple

_NEW_KEY = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"


class Certificates(NamedTuple):
    ca: str  # It has no key usage, which Python 3.13 asks for.
    certificate: str  # It names 127.0.0.1, and any hosts that were given.
    key: str

    def serving(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.certificate, self.key)
        return context


def make_certificates(folder: Path, *hosts: str) -> Certificates:
    names = ",".join(["IP:127.0.0.1", *(f"DNS:{host}" for host in hosts)])
    (folder / "names").write_text(f"subjectAltName={names}\n")
    for command in (
        f"req -x509 {_NEW_KEY} -subj /CN=Private -keyout ca.key -out ca.pem",
        f"req {_NEW_KEY} -subj /CN=server -keyout key.pem -out csr",
        "x509 -req -in csr -CA ca.pem -CAkey ca.key -set_serial 1 -extfile names -out cert.pem",
    ):
        subprocess.run(["openssl", *command.split()], cwd=folder, check=True, capture_output=True)
    return Certificates(*(str(folder / name) for name in ("ca.pem", "cert.pem", "key.pem")))
