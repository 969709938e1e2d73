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
printf '[global]\nbreak-system-packages = true\nroot-user-action = ignore\n' >/etc/pip.conf

# Otherwise the first plot in each container would wait for a scan of the fonts.
python3 -c 'import matplotlib.font_manager'

rm -rf /var/lib/apt/lists/* /var/cache/apt/*.bin /var/log/apt /var/log/dpkg.log
