"""Asks for one URL under three policies. The token needs `admin` too.

python examples/three_policies.py https://example.com/
"""

import sys
from contextlib import suppress
from urllib.parse import urlsplit

from deskhand import Deskhand
from deskhand.errors import Exists

if len(sys.argv) != 2:
    sys.exit(__doc__)
url = sys.argv[1]

client = Deskhand()
with suppress(Exists):
    client.policies.create("example-read-only")
rule = {"action": "allow", "host": urlsplit(url).hostname, "methods": ["GET"]}
client.policies.update("example-read-only", rules=[rule])
workspace = client.workspace("example-policies", expires_in=3600)

for policy in ("none", "example-read-only", "all"):
    workspace.update(egress={"default": policy})
    for method in ("GET", "POST"):
        script = 'curl -s -o /dev/null -w "%{http_code}" -X "$METHOD" "$URL"'
        result = workspace.exec(script, backend="shell", env={"METHOD": method, "URL": url})
        problems = [one.message for one in (*result.denied, *result.network_errors)]
        print(f"{policy} {method}: {'denied' if result.denied else result.stdout}", *problems)
