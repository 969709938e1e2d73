"""The system calls that no container may make.

The agent installs the filter, so that Docker's own profile applies too. Kept system files could
replace the agent's Python, so a container that has any also gets the filter from its runtime.
"""

import errno
import json
import socket
import tempfile
from contextlib import suppress
from functools import cache
from typing import Any

from primitives.errors import DeskhandError

FILTER = "seccomp.bpf"  # This file of the control folder holds the compiled filter.
# These reach namespaces, mounts, and the parts of the kernel that most escapes have used.
_DENIED = """
    acct add_key bpf clock_adjtime clock_settime delete_module fanotify_init finit_module
    fsconfig fsmount fsopen fspick init_module io_uring_enter io_uring_register io_uring_setup
    ioperm iopl kexec_file_load kexec_load keyctl lookup_dcookie mount mount_setattr move_mount
    open_by_handle_at open_tree perf_event_open pivot_root quotactl quotactl_fd reboot request_key
    setns settimeofday swapoff swapon syslog umount2 unshare uselib userfaultfd vhangup
"""
_NAMESPACE_FLAGS = (0x20000, 0x2000000, 0x4000000, 0x8000000, 0x10000000, 0x20000000, 0x40000000)
# Other families, vsock above all, are not confined by a network namespace.
_FAMILIES = {socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK}
# Our profile takes the place of Docker's own, so it leaves out these as that one does.
_NOT_ON_DOCKER = """
    _sysctl create_module get_kernel_syms get_mempolicy kcmp listmount
    lsm_get_self_attr lsm_list_modules lsm_set_self_attr mbind migrate_pages move_pages nfsservctl
    open_tree_attr pidfd_getfd process_madvise query_module set_mempolicy set_mempolicy_home_node
    statmount sysfs ustat vm86 vm86old
"""
_ABOUT_OWNERS = """
    chown fchown lchown fchownat setuid setgid setreuid setregid setresuid setresgid setgroups
"""
_MOST_CALLS = 1024


def _library() -> Any:
    try:
        import pyseccomp
    except (ImportError, RuntimeError) as error:
        raise DeskhandError("EUNAVAILABLE", "libseccomp is not installed on the server.") from error
    return pyseccomp


def docker_profile() -> str:
    """It allows by name, so a call that libseccomp does not know is refused."""
    seccomp, known = _library(), set()
    for number in range(_MOST_CALLS):
        with suppress(ValueError):
            known.add(seccomp.resolve_syscall(seccomp.Arch.NATIVE, number).decode())
    known -= {*_DENIED.split(), *_NOT_ON_DOCKER.split(), "clone", "clone3", "socket"}
    plain_clone = {"index": 0, "value": sum(_NAMESPACE_FLAGS), "op": "SCMP_CMP_MASKED_EQ"}
    families = ({"index": 0, "value": family, "op": "SCMP_CMP_EQ"} for family in _FAMILIES)
    rules: list[dict[str, Any]] = [
        {"names": sorted(known)},
        {"names": ["clone"], "args": [plain_clone]},
        *({"names": ["socket"], "args": [family]} for family in families),
    ]
    allowed = [rule | {"action": "SCMP_ACT_ALLOW"} for rule in rules]
    unknown = {"defaultAction": "SCMP_ACT_ERRNO", "defaultErrnoRet": errno.ENOSYS}
    clone3 = {"names": ["clone3"], "action": "SCMP_ACT_ERRNO", "errnoRet": errno.ENOSYS}
    return json.dumps(unknown | {"syscalls": [*allowed, clone3]})


@cache
def compile_filter(has_one_user: bool) -> bytes:
    """With a single user id, a change of owner or user could only fail, which would stop sudo
    and most installers. Such a call then reports success and does nothing."""
    seccomp = _library()
    rules = seccomp.SyscallFilter(seccomp.ALLOW)
    refuse = seccomp.ERRNO(errno.EPERM)
    for name in _DENIED.split():
        if seccomp.resolve_syscall(seccomp.Arch.NATIVE, name) != -1:
            rules.add_rule(refuse, name)
    for flag in _NAMESPACE_FLAGS:
        rules.add_rule(refuse, "clone", seccomp.Arg(0, seccomp.MASKED_EQ, flag, flag))
    # A filter cannot read the flags of clone3. ENOSYS makes libc fall back to clone.
    rules.add_rule(seccomp.ERRNO(errno.ENOSYS), "clone3")
    for name in _ABOUT_OWNERS.split() if has_one_user else ():
        if seccomp.resolve_syscall(seccomp.Arch.NATIVE, name) >= 0:
            rules.add_rule(seccomp.ERRNO(0), name)
    unsupported = seccomp.ERRNO(errno.EAFNOSUPPORT)
    for family in set(range(max(_FAMILIES))) - _FAMILIES:
        rules.add_rule(unsupported, "socket", seccomp.Arg(0, seccomp.EQ, family))
    rules.add_rule(unsupported, "socket", seccomp.Arg(0, seccomp.GT, max(_FAMILIES)))
    with tempfile.TemporaryFile() as file:
        rules.export_bpf(file)
        file.seek(0)
        return file.read()
