"""The built-in policies, which have no row in the database."""

from egress.decision import ALL, ALLOW, CUSTOM, NONE, Policy, Rule

# The rules name hosts alone, so that the gateway never has to terminate their TLS.
HOSTS = {
    "npm": "registry.npmjs.org registry.yarnpkg.com",
    "pypi": "pypi.org files.pythonhosted.org",
    "debian": "deb.debian.org security.debian.org",
    "github": "github.com api.github.com codeload.github.com *.githubusercontent.com",
}
RESERVED = (NONE, ALL)  # A team's own policy may take the place of any other.
POLICIES = {name: Policy(name, name) for name in RESERVED} | {
    name: Policy(name, CUSTOM, tuple(Rule(ALLOW, host) for host in hosts.split()))
    for name, hosts in HOSTS.items()
}
