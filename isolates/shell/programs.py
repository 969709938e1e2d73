"""Names of commands, by what the shell can do about them."""

from isolates.shell.usage import COMMANDS


def _names(text: str) -> set[str]:
    return set(text.split())


# These builtins of bashkit's were checked against bash. `rewrites` refuses the uses that failed.
BUILTINS = _names("""
    . : [ break builtin cd command continue declare dirs echo eval exec exit export false getopts
    let local mapfile popd printf pushd pwd read readarray readonly return set shift shopt source
    trap true type typeset unset wait
""")

# bashkit has these too, but they ignore options, invent their answers, or were never checked.
UNTRUSTED = _names("""
    alias arch assert b2sum base32 basenc bg bind bunzip2 busybox bzcat bzip2 caller chgrp chown
    cksum clear compgen complete compopt csv dd df disown dotenv enable envsubst factor fc fg
    file flock fmt free getconf glob groups hash help history hostid hostname http iconv id install
    jobs json kill less link locale log logname make man mawk mkfifo more nano nawk nice nohup
    nproc openssl parallel pgrep pkill pr ps retry rg semver shasum strings sudo sum sync template
    times tomlq tree tsort tty ulimit umask unalias uname unexpand unzip uptime users uuidgen
    verify vi watch wget who whoami yq zip
""")

# A Linux machine has these. They are refused, since "command not found" could be lost in a pipe.
_CONTAINER_ONLY = _names("""
    apt apt-get cargo cc chroot clang cmake corepack csplit dash diff3 dpkg ed g++ gcc getent
    getopt go java ldd mount mypy node npm npx perl php pip pip3 pnpm pytest python python3
    rsync ruby ruff rustc scp script sdiff setsid sqlite3 ssh stdbuf stty su top tput tsc unxz uv
    uvx whereis xz xzcat yarn zdiff zgrep zipinfo zstd
""")


def exists(name: str) -> bool:
    """Returns whether the shell shows a file for the name in /usr/bin."""
    is_both = name in ("echo", "printf", "true", "false", "pwd", "[")
    return is_both or name in COMMANDS or name in UNTRUSTED or name in _CONTAINER_ONLY
