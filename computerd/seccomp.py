"""The system calls that no container may make. Docker's own profile applies on top."""

import errno
import socket
import tempfile

from primitives.errors import DeskhandError

# These reach namespaces, mounts, and the parts of the kernel that most escapes have used.
_DENIED = """
    acct add_key bpf clock_adjtime clock_settime delete_module fanotify_init finit_module
    fsconfig fsmount fsopen fspick init_module io_uring_enter io_uring_register io_uring_setup
    ioperm iopl kexec_file_load kexec_load keyctl lookup_dcookie mount mount_setattr move_mount
    open_by_handle_at open_tree perf_event_open pivot_root quotactl quotactl_fd reboot request_key
    setns settimeofday swapoff swapon syslog umount2 unshare uselib userfaultfd vhangup
"""
_NAMESPACE_FLAGS = (0x20000, 0x2000000, 0x4000000, 0x8000000, 0x10000000, 0x20000000, 0x40000000)


def compile_filter() -> bytes:
    try:
        import pyseccomp as seccomp
    except (ImportError, RuntimeError) as error:
        raise DeskhandError("EUNAVAILABLE", "libseccomp is not installed on the server.") from error

    rules = seccomp.SyscallFilter(seccomp.ALLOW)
    refuse = seccomp.ERRNO(errno.EPERM)
    for name in _DENIED.split():
        if seccomp.resolve_syscall(seccomp.Arch.NATIVE, name) != -1:
            rules.add_rule(refuse, name)
    for flag in _NAMESPACE_FLAGS:
        rules.add_rule(refuse, "clone", seccomp.Arg(0, seccomp.MASKED_EQ, flag, flag))
    # A filter cannot read the flags of clone3. ENOSYS makes libc fall back to clone.
    rules.add_rule(seccomp.ERRNO(errno.ENOSYS), "clone3")
    # Other families, vsock above all, are not confined by a network namespace.
    allowed = {socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK}
    unsupported = seccomp.ERRNO(errno.EAFNOSUPPORT)
    for family in set(range(max(allowed))) - allowed:
        rules.add_rule(unsupported, "socket", seccomp.Arg(0, seccomp.EQ, family))
    rules.add_rule(unsupported, "socket", seccomp.Arg(0, seccomp.GT, max(allowed)))
    with tempfile.TemporaryFile() as file:
        rules.export_bpf(file)
        file.seek(0)
        return file.read()
