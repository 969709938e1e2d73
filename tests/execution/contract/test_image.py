"""The standard image works as a Debian developer's machine does."""

import base64

import pytest
from cryptography.hazmat.primitives.serialization import pkcs12

_AS_EXPECTED = {
    "tools": ("which wget ssh ss lsof tmux uv gcc g++ gpg zstd 7z rsync | wc -l", "12"),
    "sudo": ("X=kept sudo sh -c 'echo $X; grep -c \"locks *1000\" /proc/self/limits'", "kept\n1"),
    "locale": ("LC_ALL=en_US.UTF-8 bash -c 'printf \"%s\\n\" b A a | sort | xargs'", "a A b"),
    "terminal": ("tput cols", "80"),
    "login": ("echo $USER $SHELL", "root /bin/bash"),
    "uv": (
        "cd /tmp; mkdir -p u-1.dist-info; cd u-1.dist-info; touch RECORD ../u.py\n"
        "printf 'Metadata-Version: 2.1\\nName: u\\nVersion: 1\\n' > METADATA\n"
        "printf 'Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n' > WHEEL; cd ..\n"
        "zip -qr u-1-py3-none-any.whl u.py u-1.dist-info; rm u.py\n"
        "uv pip install -q --system --offline u-1-*.whl; python3 -c 'import u; print(1)'",
        "1",
    ),
    "owners": ("cd /tmp; touch o; tar c --owner=:1234567 o | tar x && echo done", "done"),
    "low port": ("python3 -c 'import socket; print(socket.socket().bind((\"\", 80)))'", "None"),
    "memory": ("free -m | awk '/Mem/ {print $2}'; node -p 'os.totalmem() >> 20'", "400\n400"),
    "crash": ("bash -c 'sh -c \"kill -SEGV \\$\\$\"; true' 2>/dev/null; ls -A | wc -l", "0"),
}


@pytest.mark.parametrize("case", _AS_EXPECTED)
def test_it_works(shared, case):
    script, expected = _AS_EXPECTED[case]
    result = shared.exec(script)

    assert (result["stdout"].strip(), result["stderr"]) == (expected, "")


def test_a_command_gets_what_the_profile_sets_and_the_request_wins(workspace):
    workspace.sh(
        """mkdir -p ~/.local/bin /opt/go sub
        echo 'echo local' > ~/.local/bin/one; echo 'echo go' > /opt/go/two
        chmod +x ~/.local/bin/one /opt/go/two
        echo 'export PATH=$PATH:/opt/go A=profile B=profile; echo noise; cd /; set -e' >> ~/.profile
        echo 'three() { echo function; }; read -r line' >> ~/.bashrc"""
    )
    script = "one; two; three; false; echo $A $B $PWD; cat"
    said = workspace.sh(script, env={"B": "it's asked"}, cwd="sub", stdin="input")

    assert said == "local\ngo\nfunction\nprofile it's asked /workspace/sub\ninput"
    first = workspace.sh("unset A; echo $PATH", session="s")
    assert workspace.sh("echo $PATH$A", session="s") == first


def test_a_profile_cannot_swallow_the_command(workspace):
    workspace.sh("printf '%s\\n' 'exec bash' 'exit 0' 'set -e; false' >> ~/.bashrc")
    assert workspace.exec("echo 'set -u; $NOTHING' >> ~/.bashrc; exit 3")["exit_code"] == 3
    ended = workspace.exec("true")

    assert (ended["exit_code"], "DESKHAND_NO_PROFILE" in ended["stderr"]) == (126, True)
    workspace.sh("rm ~/.bashrc", env={"DESKHAND_NO_PROFILE": "1"})
    assert workspace.sh("exec echo well") == "well\n"


@pytest.mark.filterwarnings("ignore:Parsed a serial number")
def test_ssh_and_java_are_led_to_the_gateway(shared):
    result = shared.exec("ssh -o BatchMode=yes a.test; ssh localhost; echo $JAVA_TOOL_OPTIONS")
    options = dict(word.split("=") for word in result["stdout"].split())
    store = shared.exec(f"cat {options['-Djavax.net.ssl.trustStore']}", encoding="base64")
    roots = pkcs12.load_pkcs12(base64.b64decode(store["stdout"]), None).additional_certs

    assert [(one["host"], one["port"]) for one in result["denied"]] == [("a.test", 22)]
    assert options["-Dhttps.proxyPort"] == shared.sh("echo ${https_proxy##*:}").strip()
    assert len(roots) == int(shared.sh("grep -c BEGIN $SSL_CERT_FILE"))
