"""What an agent installs, from origins that run in its container, and a check of it all."""

from tests.harness.server import checked

# The Debian package adds a user, and the Python package has a C extension.
INSTALL = r"""set -e; cd "$(mktemp -d)"
mkdir -p deb/DEBIAN deb/usr/bin py js
printf 'Package: greet\nVersion: 1\nArchitecture: all\nMaintainer: n\nDescription: x\n' \
    > deb/DEBIAN/control
printf '#!/bin/sh\nset -e\nuseradd -r -m -d /var/lib/greeter greeter\n' > deb/DEBIAN/postinst
printf '#!/bin/sh\necho from apt\n' > deb/usr/bin/greet
chmod +x deb/DEBIAN/postinst deb/usr/bin/greet
dpkg-deb -b deb greet.deb
dpkg-scanpackages . > Packages

cat > py/quick.c <<'END'
#include <Python.h>
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "quick", "from C"};
PyMODINIT_FUNC PyInit_quick(void) { return PyModule_Create(&module); }
END
echo 'from setuptools import *
setup(name="quick", ext_modules=[Extension("quick", ["quick.c"])])' > py/setup.py
tar czf quick-0.0.0.tar.gz py

echo '{"name": "hail", "version": "1.0.0", "bin": "hail.js"}' > js/package.json
printf '#!/usr/bin/env node\nconsole.log("from npm")\n' > js/hail.js
tar czf hail.tgz js

python3 -m http.server 8123 >/dev/null 2>&1 &
until curl -so /dev/null localhost:8123; do sleep 0.05; done
echo 'deb [trusted=yes] http://localhost:8123 ./' > origin.list
only="-o Dir::Etc::SourceList=$PWD/origin.list -o Dir::Etc::SourceParts=-"
sudo apt-get $only update
sudo apt-get $only install -y greet
pip install --no-index --no-build-isolation --find-links http://localhost:8123 quick
npm install -g --no-audit --no-update-notifier http://localhost:8123/hail.tgz
kill $!; wait $! || true

git config --global user.name Ada
"""
CHECK = """greet; getent passwd greeter | cut -d: -f6; dpkg --audit
python3 -c 'import quick; print(quick.__doc__)'; hail; git config --global user.name"""
WORKING = "from apt\n/var/lib/greeter\nfrom C\nfrom npm\nAda\n"


def stop(workspace):
    checked(workspace.post("/container/stop"))


def saves(workspace):
    return len(workspace.events(action="container.save"))
