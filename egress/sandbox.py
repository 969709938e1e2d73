"""What a sandbox is given so that its programs find the gateway, and trust it."""

from pathlib import Path
from uuid import UUID

from blake3 import blake3
from django.conf import settings

from computerd.inside.agent import CONTROL, PROXY_PORT
from computerd.runtimes.runtime import HOSTNAME
from computerd.spec import Network
from egress import authority
from egress.decision import DIRECT, Policy
from primitives import disk
from workspaces.store import locks

PLACEHOLDER = "added-by-the-deskhand-gateway"

_PROXY = f"http://127.0.0.1:{PROXY_PORT}"
_NO_PROXY = f"localhost,.localhost,127.0.0.1,127.0.0.0/8,0.0.0.0,::1,{HOSTNAME}"
_ROOTS = f"{CONTROL}/roots.pem"
_TRUST = {
    **dict.fromkeys(
        "SSL_CERT_FILE CURL_CA_BUNDLE REQUESTS_CA_BUNDLE PIP_CERT GIT_SSL_CAINFO "
        "CARGO_HTTP_CAINFO NODE_EXTRA_CA_CERTS".split(),
        _ROOTS,
    ),
    "APT_CONFIG": f"{CONTROL}/apt.conf",
}
_PROXIED = {
    **dict.fromkeys(("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"), _PROXY),
    **dict.fromkeys(("no_proxy", "NO_PROXY"), _NO_PROXY),
    "NODE_USE_ENV_PROXY": "1",
    # pip takes a denial for a temporary fault, and would wait eight seconds for it to clear.
    "PIP_RETRIES": "2",
}
# Java reads neither of those, and has a format of its own for roots.
_JAVA_TRUST = f"-Djavax.net.ssl.trustStore={CONTROL}/roots.p12"
_JAVA_PROXY = " ".join(
    [
        *(f"-D{s}.proxyHost=127.0.0.1 -D{s}.proxyPort={PROXY_PORT}" for s in ("http", "https")),
        f"-Dhttp.nonProxyHosts=localhost|*.localhost|127.*|0.0.0.0|[::1]|{HOSTNAME}",
        "-Daether.connector.http.useSystemProperties=true",  # Maven needs it from 3.9 on.
    ]
)
_JAVA = {"JAVA_TOOL_OPTIONS": f"{_JAVA_TRUST} {_JAVA_PROXY}"}
# Node 22 calls its proxy support experimental at every start. The flag that drops one warning
# would keep older versions from starting at all.
_QUIET_NODE = {"NODE_OPTIONS": f"--require {CONTROL}/quiet.cjs"}
_QUIET = """const listeners = process.listeners("warning");
process.removeAllListeners("warning").on("warning", (warning) => {
  if (warning.code !== "UNDICI-EHPA") for (const listener of listeners) listener(warning);
});
"""
VARIABLES = frozenset(_TRUST | _PROXIED | _QUIET_NODE | _JAVA)
_APT = f'Acquire::https::CAInfo "{_ROOTS}";\nAcquire::Retries::Delay "false";\n'


def placeholders(policy: Policy) -> dict[str, str]:
    return {secret.env: PLACEHOLDER for secret in policy.secrets if secret.env}


def container_environment(policy: Policy, has_own_image: bool) -> dict[str, str]:
    if policy.mode == DIRECT:
        return _TRUST
    # A custom image may set these itself.
    return _TRUST | _PROXIED | ({} if has_own_image else _QUIET_NODE | _JAVA)


def _trust_folder(roots: str) -> Path:
    texts = {"roots.pem": roots, "apt.conf": _APT, "quiet.cjs": _QUIET}
    folder: Path = (
        settings.RUN_DIR / f"trust-{blake3(''.join(texts.values()).encode()).hexdigest(8)}"
    )
    with locks.held(settings.RUN_DIR / "trust.lock"):
        if not (last := folder / "roots.p12").exists():
            folder.mkdir(exist_ok=True)
            for name, text in texts.items():
                disk.replace(folder / name, text.encode(), synced=True, scratch=folder.parent)
            disk.replace(
                last, authority.java_trust_store(roots), synced=True, scratch=folder.parent
            )
    return folder


def container_network(workspace_id: UUID, backend: str, policy: Policy) -> Network:
    files = str(_trust_folder(authority.trusted_by_containers()))
    address = str(settings.GATEWAY_SOCKET)
    return Network(address, workspace_id.hex, backend, files, policy.mode == DIRECT)
