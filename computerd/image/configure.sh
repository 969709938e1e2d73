#!/bin/sh
# Runs inside the image, at the end of either way to build it.
set -eu

mkdir -p /workspace /run/deskhand
chmod 1777 /tmp

# Owners are not stored, and an agent's first commit should not stop to ask who it is.
git config --system safe.directory '*'
git config --system user.name Agent
git config --system user.email agent@deskhand.invalid
git config --system init.defaultBranch main

# The container is its own sandbox, and may have a single user id.
cat >/etc/apt/apt.conf.d/90deskhand <<'END'
APT::Sandbox::User "root";
APT::Install-Recommends "false";
END
printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
chmod +x /usr/sbin/policy-rc.d
printf '[global]\nroot-user-action = ignore\n' >/etc/pip.conf
rm -f /usr/lib/python3*/EXTERNALLY-MANAGED
echo 'path-exclude=/usr/lib/python3*/EXTERNALLY-MANAGED' >/etc/dpkg/dpkg.cfg.d/deskhand

# Commands already run as root, so sudo is to change nothing. PAM would reset the limit that tells
# whose a process is.
cat >/etc/sudoers.d/deskhand <<'END'
Defaults !env_reset, !secure_path, !fqdn, !use_pty, !pam_session, !pam_setcred, !pam_acct_mgmt
Defaults !syslog, !log_allowed, env_delete -= "BASH_ENV NODE_OPTIONS PYTHONPATH JAVA_TOOL_OPTIONS"
END
chmod 440 /etc/sudoers.d/deskhand

echo 'en_US.UTF-8 UTF-8' >>/etc/locale.gen
locale-gen

# /workspace is another file system than the home directory. pnpm would therefore put its store in
# the project, and uv would warn at each install.
mkdir -p /etc/uv /root/.config/pnpm
echo 'link-mode = "copy"' >/etc/uv/uv.toml
echo 'store-dir=/root/.local/share/pnpm/store' >/root/.config/pnpm/rc
echo 'storeDir: /root/.local/share/pnpm/store' >/root/.config/pnpm/config.yaml

# ssh ignores the proxy variables.
cat >/etc/ssh/ssh_config.d/deskhand.conf <<'END'
Match !host localhost,127.*,::1,deskhand exec "printenv https_proxy >/dev/null"
    ProxyCommand sh -c 'exec nc -X connect -x "${https_proxy#http://}" "$0" "$1"' %h %p
Host *
    StrictHostKeyChecking accept-new
END

cat >/etc/profile.d/deskhand.sh <<'END'
case :$PATH: in *:$HOME/.local/bin:*) ;; *) PATH=$HOME/.local/bin:$PATH ;; esac
export USER="${USER:-root}" LOGNAME="${LOGNAME:-root}" SHELL="${SHELL:-/bin/bash}" TERM="${TERM:-dumb}"
# An archive's owners may be ids that the container does not have.
export TAR_OPTIONS="${TAR_OPTIONS---no-same-owner}"
# A crash would otherwise leave its core in the project.
ulimit -Sc 0
END

# Each command reads this first. It does what a login does, but keeps the PATH that it was given.
mkdir /etc/deskhand
cat >/etc/deskhand/profile <<'END'
for __file in /etc/profile.d/*.sh; do . "$__file"; done
for __file in ~/.bash_profile ~/.bash_login ~/.profile; do
    if [[ -r $__file ]]; then . "$__file"; break; fi
done
unset __file
END
# Debian's own would also start a program at each command.
echo 'if [ -n "${BASH-}" ] && [ -f ~/.bashrc ]; then . ~/.bashrc; fi' >/root/.profile

# Otherwise the first plot in each container would wait for a scan of the fonts.
python3 -c 'import matplotlib.font_manager'

rm -rf /var/lib/apt/lists/* /var/cache/apt/*.bin /var/log/apt /var/log/dpkg.log
