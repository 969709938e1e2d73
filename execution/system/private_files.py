"""The files that a template leaves out, because they usually hold credentials or a history."""

import re

from computerd.inside.system import STASH
from primitives import paths
from workspaces.store import Tree
from workspaces.store.nodes import FILE
from workspaces.store.tree import Entry

# These are private wherever they are.
_NAMES = r"""
    \.netrc \.git-credentials \.pgpass \.pypirc \.vault-token \.\w+_history \.lesshst \.viminfo
    id_(rsa|dsa|ecdsa|ed25519)(_sk)? \.ssh \.gnupg \.aws
    \.env(?!.*\.(example|sample|template|dist|defaults)$)(\.[^/]+)?
"""
# These are relative to a home directory.
_AT_HOME = r"""
    \.azure \.kube \.oci \.docker/config\.json \.npmrc \.yarnrc(\.yml)?
    \.my\.cnf \.s3cfg \.boto \.cargo/credentials(\.toml)? \.gem/credentials
    \.m2/settings(-security)?\.xml \.gradle/gradle\.properties \.terraformrc
    \.terraform\.d/credentials\.tfrc\.json \.(config/)?composer/auth\.json \.kaggle \.databrickscfg
    \.config/(gh|gcloud|glab-cli|hub|rclone|op|doctl|git/credentials|pypoetry/auth\.toml)
    \.(cache/)?huggingface/(token|stored_tokens) \.local/share/(keyrings|python_keyring)
    \.local/share/(uv/credentials|fish/fish_history) \.claude(\.json|/\.credentials\.json)
    \.codex/auth\.json \.npm/_logs \.ipython/profile_[^/]+/history\.sqlite[^/]* \.wget-hsts
"""
_ELSEWHERE = r"etc/ssh/ssh_host_\w+_key etc/apt/auth\.conf(\.d/[^/]+)?"
# A package's own files, such as its tests' keys, are nobody's credentials.
_OF_A_PACKAGE = re.compile(r"(^|/)(node_modules|site-packages|dist-packages)/|^usr/(share|lib)/")
_SYSTEM = re.compile(
    rf"(.*/)?({'|'.join(_NAMES.split())})|(root|home/[^/]+)/({'|'.join(_AT_HOME.split())})"
    rf"|{'|'.join(_ELSEWHERE.split())}",
    re.DOTALL,
)
_IN_A_PROJECT = re.compile("|".join(_NAMES.split()))
# These hold settings, and only sometimes a password.
_SETTINGS = re.compile(
    r"(.*/)?(\.?npmrc|\.yarnrc\.yml|pip\.conf|\.?gitconfig|\.?git/(modules/.+/)?config)", re.DOTALL
)
_PASSWORD = re.compile(
    rb"(_auth\w*|_password|npmAuth\w+|extraheader) *+[=:] *+(?!\"?\$\{)|://[^/\s@]+:[^/\s@]+@"
    rb"|https?://[^/\s@]{20,}@",
    re.IGNORECASE,
)
SETTINGS_BYTES = 1 << 20


def is_private(path: str, is_dir: bool) -> bool:
    """Takes a path in a layer."""
    return bool(_SYSTEM.fullmatch(path)) and not _is_harmless(path, is_dir)


def _is_harmless(path: str, is_dir: bool) -> bool:
    """A virtual environment may be a directory called .env."""
    return (is_dir and path.rpartition("/")[2].startswith(".env")) or bool(
        _OF_A_PACKAGE.search(path)
    )


def may_have_password(path: str) -> bool:
    return bool(_SETTINGS.fullmatch(path)) and not _OF_A_PACKAGE.search(path)


def has_password(settings: bytes) -> bool:
    return bool(_PASSWORD.search(settings))


def is_private_in(tree: Tree, entry: Entry) -> bool:
    """Takes one of the workspace's own files."""
    path, node = paths.text(entry.path), entry.node
    if _is_harmless(f"./{path}", node.is_dir):
        return False
    if _IN_A_PROJECT.fullmatch(path.rpartition("/")[2]):
        return True
    is_settings = may_have_password(path) and node.size <= SETTINGS_BYTES and node.kind == FILE
    return is_settings and has_password(b"".join(tree.read(node)))


def shown(path: str) -> str:
    """Gives a path in a layer as the container has it."""
    return f"/workspace{path.removeprefix(STASH)}" if path.startswith(STASH) else f"/{path}"
