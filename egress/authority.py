"""The gateway's certificate authority (CA), and the root certificates that it trusts."""

import re
import ssl
import tempfile
import warnings
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache
from ipaddress import ip_address
from pathlib import Path

import certifi
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import pkcs12
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID
from django.conf import settings

from deskhand.tls import without_strictness
from egress import hosts
from primitives.errors import DeskhandError
from workspaces import keyfiles

_PEM = serialization.Encoding.PEM
_AUTHORITY_DAYS, _LEAF_DAYS = 20 * 365, 30


class Authority:
    def __init__(self, pem: bytes) -> None:
        """`pem` holds the key and the certificate."""
        key = serialization.load_pem_private_key(pem, None)
        if not isinstance(key, ec.EllipticCurvePrivateKey):
            raise ValueError("the key is not an elliptic-curve key")
        self._key = key
        self._certificate = x509.load_pem_x509_certificate(pem)
        self.certificate = self._certificate.public_bytes(_PEM)

    @staticmethod
    def generate() -> bytes:
        key = ec.generate_private_key(ec.SECP256R1())
        name = _name(f"Deskhand gateway {x509.random_serial_number() & 0xFFFFFFFF:08x}")
        signs_only = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
        builder = (
            _builder(key, name, name, _AUTHORITY_DAYS)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(signs_only, critical=True)
        )
        return _bundle(key, builder.sign(key, hashes.SHA256()))

    def issue(self, *names: str) -> bytes:
        """Returns a new key and certificate for a server with these names, as PEM."""
        key = ec.generate_private_key(ec.SECP256R1())
        alt_names = [
            x509.IPAddress(ip_address(name)) if hosts.is_address(name) else x509.DNSName(name)
            for name in names
        ]
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        builder = (
            _builder(key, _name(names[0][-64:]), self._certificate.subject, _LEAF_DAYS)
            .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
            .add_extension(x509.SubjectAlternativeName(alt_names), critical=False)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
            .add_extension(issuer, critical=False)
        )
        return _bundle(key, builder.sign(self._key, hashes.SHA256()))

    def serving(self, *names: str) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_alpn_protocols(["http/1.1"])
        with tempfile.NamedTemporaryFile() as file:  # `ssl` reads keys only from files.
            file.write(self.issue(*names))
            file.flush()
            context.load_cert_chain(file.name)
        return context


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _builder(
    key: ec.EllipticCurvePrivateKey, subject: x509.Name, issuer: x509.Name, days: int
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return x509.CertificateBuilder(
        issuer,
        subject,
        key.public_key(),
        x509.random_serial_number(),
        now - timedelta(days=1),
        now + timedelta(days=days),
    ).add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)


def _bundle(key: ec.EllipticCurvePrivateKey, certificate: x509.Certificate) -> bytes:
    plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    return key.private_bytes(_PEM, *plain) + certificate.public_bytes(_PEM)


@cache
def gateway_ca() -> Authority:
    """Each node of a cluster has its own CA, since a container meets only its node's gateway."""
    path = Path(settings.DATA_DIR, keyfiles.FOLDER, keyfiles.GATEWAY_CA)
    try:
        return Authority(keyfiles.read_or_create(path, Authority.generate))
    except (ValueError, TypeError) as error:
        message = f"{path} is damaged. Restore it, or remove it to have a new one made."
        raise DeskhandError("EUNAVAILABLE", message) from error


def serving(host: str) -> ssl.SSLContext:
    """Returns the context with which the gateway answers a client's TLS as this host."""
    return _serving(host, datetime.now(UTC).toordinal())


@lru_cache(256)
def _serving(host: str, day: int) -> ssl.SSLContext:
    return gateway_ca().serving(host)  # `day` makes the cache renew each certificate daily.


@cache
def extra_roots() -> bytes:
    """Returns the operator's root certificates as PEM. Their files may hold PEM or DER."""
    found: list[x509.Certificate] = []
    for name in settings.EGRESS_CA_FILES:
        try:
            data = Path(name).expanduser().read_bytes()
            if data.startswith((b"\xff\xfe", b"\xfe\xff")):
                data = data.decode("utf-16").encode()
            is_pem = b"-----BEGIN" in data
            found += (
                x509.load_pem_x509_certificates(data)
                if is_pem
                else [x509.load_der_x509_certificate(data)]
            )
        except (OSError, ValueError) as error:
            problem = getattr(error, "strerror", "It holds no certificate in PEM or DER")
            raise DeskhandError("EINVAL", f"DESKHAND_EGRESS_CA_FILES: {name}: {problem}.") from None
    return b"".join(certificate.public_bytes(_PEM) for certificate in found)


def _public_roots() -> str:
    return ssl.get_default_verify_paths().cafile or certifi.where()


@cache
def verifying() -> ssl.SSLContext:
    context = without_strictness(ssl.create_default_context(cafile=_public_roots()))
    if extra_roots():
        context.load_verify_locations(cadata=extra_roots().decode())
    context.set_alpn_protocols(["http/1.1"])
    return context


def trusted_by_containers() -> str:
    """A container gets the gateway's roots too, since it verifies the TLS that passes through."""
    public = Path(_public_roots()).read_text(errors="replace")
    return f"{public}\n{(extra_roots() + gateway_ca().certificate).decode()}"


def java_trust_store(roots: str) -> bytes:
    """Leaves out any root that cannot be parsed, as OpenSSL's users would never notice one."""
    certificates = []
    for pem in re.findall(r"(?s)-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----", roots):
        # Some public roots have a serial number of 0, which draws a warning.
        with suppress(ValueError), warnings.catch_warnings(action="ignore"):
            certificates.append(x509.load_pem_x509_certificate(pem.encode()))
    named = [pkcs12.PKCS12Certificate(one, b"%d" % n) for n, one in enumerate(certificates)]
    return pkcs12.serialize_java_truststore(named, serialization.NoEncryption())
