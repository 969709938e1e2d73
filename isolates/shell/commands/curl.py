"""curl, for HTTP and HTTPS through the gateway."""

import itertools
import re

from isolates.shell import codec
from isolates.shell.curl import bodies, requests, transfer
from isolates.shell.curl.requests import Url
from isolates.shell.errors import Failure
from isolates.shell.process import Process
from isolates.shell.usage import Args, command

_OPTIONS = """
    s|silent S|show-error f|fail fail-with-body v|verbose #|progress-bar no-progress-meter
    N|no-buffer g|globoff q|disable k|insecure path-as-is proto= tlsv1.2 http1.1 url=
    o|output= O|remote-name output-dir= create-dirs i|include I|head D|dump-header= w|write-out=
    X|request= H|header= A|user-agent= e|referer= b|cookie= u|user= oauth2-bearer= r|range=
    d|data|data-ascii= data-raw= data-binary= data-urlencode= json= G|get F|form= form-string=
    T|upload-file= compressed L|location max-redirs= m|max-time= connect-timeout=
    retry= retry-delay= retry-all-errors
"""


def _check(args: Args) -> None:
    """Refuses what curl would do in some other way."""
    for text in (*requests.urls(args), *args.all("T")):
        if "g" not in args and re.search(
            r"[\[\]{}]", re.sub(r"//\[[0-9a-fA-F:.]*\]|\[\]", "", text)
        ):
            raise args.lacks("with {} or [] in a URL, and no -g")
    for url in map(Url.parse, requests.urls(args)):
        if url.scheme not in ("http", "https"):
            raise args.lacks(f"{url.scheme}://")
    kinds = [args.has(*bodies.DATA) and "G" not in args, args.has(*bodies.FORM), "T" in args]
    if sum(kinds) + ("I" in args) > 1 or not requests.urls(args):
        raise args.lacks("with no URL, or more than one of -d, -F, -T and -I")
    for option, value in args.given:
        is_odd = {
            "b": "=" not in value,  # It names a file.
            "u": ":" not in value,  # It would ask for the password.
            "e": value.endswith(";auto"),
            "proto": value != "=https",
        }
        if is_odd.get(option):
            raise args.lacks(f"{option} {value}" if option != "u" else "-u with no password")
        if option in ("m", "connect-timeout", "retry-delay"):
            transfer.seconds(args, option)
    args.number("retry")
    args.number("max-redirs")


def _outputs(args: Args) -> list[str]:
    """Returns one path for each URL. A path is empty where -O finds no name."""
    found = []
    chosen = (given for given in args.given if given[0] in ("o", "O"))
    for url in requests.urls(args):
        option, path = next(chosen, ("o", "-"))
        path = Url.parse(url).path.rpartition("/")[2] if option == "O" else path
        is_placed = path not in ("", "-") and "output-dir" in args
        found.append(f"{args.get('output-dir')}/{path}" if is_placed else path)
    return found


@command("curl", _OPTIONS, bodies.files_named)
async def curl(p: Process) -> int:
    args = p.args
    _check(args)
    template = args.get("w")
    if template.startswith("@"):
        template = codec.text((await bodies.content(p, template[1:])).translate(None, b"\r\n"))
    transfer.check_report(args, template)
    headers, body = await requests.given_headers(p), None
    if args.has(*bodies.FORM):
        body = await bodies.form(p)
    elif args.has(*bodies.DATA):
        body = await bodies.data(p)
    if args.get("D") not in ("", "-"):
        p.save(args.get("D"))
    uploads = itertools.chain(args.all("T"), itertools.repeat(""))
    failure = None
    for url, output, upload in zip(requests.urls(args), _outputs(args), uploads, strict=False):
        one, failure = transfer.Transfer(p, url, output), None
        try:
            if not output:
                raise Failure("(23) Remote file name has no length", 23)
            await one.run(await requests.build(p, url, headers, body, upload))
        except Failure as error:
            failure = error
            one.complain(error)
        one.report(template, failure)
    return (failure.status or 1) if failure else 0
