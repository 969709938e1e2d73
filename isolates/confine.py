"""The limits and seccomp filters that an isolate takes on before it sees any agent code.

The interpreters are designed to have no way out. These limits hold if one of them has a bug.
"""

import errno
import os
import resource
import sys
from contextlib import suppress
from functools import cache
from typing import Any

from computerd import linux

_NOBODY = 65534
_CLONE_THREAD = 0x10000

# The shell may use memory, threads, time and its open descriptors, but no call that takes a path.
_SHELL_ALLOWED = """
    brk clock_getres clock_gettime clock_nanosleep close epoll_create1 epoll_ctl epoll_pwait
    epoll_pwait2 epoll_wait eventfd2 exit exit_group fcntl fstat futex getpid getrandom getsockname
    gettid gettimeofday madvise membarrier mmap mprotect mremap munmap nanosleep poll ppoll pselect6
    read readv recvfrom recvmsg restart_syscall rseq rt_sigaction rt_sigprocmask rt_sigreturn
    sched_getaffinity sched_yield select sendmsg sendto set_robust_list sigaltstack write writev
"""
# Deno needs many calls to start, so it gets a denylist: it may not connect or change a file.
_DENO_DENIED = """
    accept accept4 bind bpf chmod chown connect creat fchmodat fchownat fork io_uring_setup keyctl
    kill lchown link linkat listen mkdir mkdirat mknod mknodat mount openat2 perf_event_open
    pidfd_open process_vm_readv process_vm_writev ptrace rename renameat renameat2 rmdir setns
    socket symlink symlinkat truncate unlink unlinkat unshare userfaultfd vfork
"""


def has_filters() -> bool:
    return call_filter("shell") is not None


@cache
def call_filter(kind: str) -> Any:
    """Returns None where there is no libseccomp. The fork server builds each filter once."""
    try:
        import pyseccomp as seccomp
    except (ImportError, RuntimeError):
        return None
    refuse = seccomp.ERRNO(errno.EPERM)
    rules = seccomp.SyscallFilter(refuse if kind == "shell" else seccomp.ALLOW)

    def add(action: int, name: str, *conditions: Any) -> None:
        if seccomp.resolve_syscall(seccomp.Arch.NATIVE, name) >= 0:
            rules.add_rule(action, name, *conditions)

    # A filter cannot read the flags of clone3. ENOSYS makes libc fall back to clone.
    add(seccomp.ERRNO(errno.ENOSYS), "clone3")
    if kind == "shell":
        for name in _SHELL_ALLOWED.split():
            add(seccomp.ALLOW, name)
        add(seccomp.ALLOW, "clone", seccomp.Arg(0, seccomp.MASKED_EQ, _CLONE_THREAD, _CLONE_THREAD))
        rules.set_attr(seccomp.Attr.CTL_TSYNC, 1)
        return rules
    for name in _DENO_DENIED.split():
        add(refuse, name)
    add(refuse, "clone", seccomp.Arg(0, seccomp.MASKED_EQ, _CLONE_THREAD, 0))
    for flag in (os.O_WRONLY, os.O_RDWR, os.O_CREAT, os.O_TRUNC):
        add(refuse, "open", seccomp.Arg(1, seccomp.MASKED_EQ, flag, flag))
        add(refuse, "openat", seccomp.Arg(2, seccomp.MASKED_EQ, flag, flag))
    return rules


def limit_process(data_bytes: int, *, as_nobody: bool = True) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
    if sys.platform == "linux":
        hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
        data_bytes = data_bytes if hard < 0 else min(hard, data_bytes)
        resource.setrlimit(resource.RLIMIT_DATA, (data_bytes, data_bytes))
        with suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
            score.write("1000")
    if as_nobody and os.geteuid() == 0:
        with suppress(OSError):  # The root of a user namespace may be its only user.
            os.setgroups([])
            os.setgid(_NOBODY)
        with suppress(OSError):
            os.setuid(_NOBODY)
    linux.die_with_parent()  # This comes last, because a change of user would undo it.


def limit_calls(kind: str) -> None:
    if rules := call_filter(kind):
        rules.load()
