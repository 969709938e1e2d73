"""One URL of a curl command: its redirects and retries, and where its output goes."""

import asyncio
import posixpath
import re
import time
from contextlib import closing, suppress

from isolates.shell import codec
from isolates.shell.curl.exchange import Exchange
from isolates.shell.curl.requests import Request
from isolates.shell.errors import Failure, FileError
from isolates.shell.process import Process
from isolates.shell.usage import Args

REPORTED = frozenset(
    "content_type errormsg exitcode http_code method num_redirects redirect_url response_code "
    "size_download size_upload stderr stdout time_total url url_effective".split()
)
_REPORT = re.compile(r"%\{(\w*)\}|%%|\\[nrt]|[^%\\]+|.", re.S)
_ESCAPES = {"%%": "%", "\\n": "\n", "\\r": "\r", "\\t": "\t"}
_TRANSIENT = (408, 429, 500, 502, 503, 504)
_TIMED_OUT = 28


def seconds(args: Args, option: str) -> float:
    if not re.fullmatch(r"[0-9]{1,9}(\.[0-9]*)?|\.[0-9]+", text := args.get(option, "0")):
        raise args.lacks(f"{option} {text}")
    return float(text)


def check_report(args: Args, template: str) -> None:
    for name in re.findall(r"%(?:%|(?:header|output)\{|\{\w*\}?)", template):
        if name != "%%" and name[2:-1] not in REPORTED:
            raise args.lacks(f"-w {name}")


class Transfer:
    def __init__(self, p: Process, typed: str, output: str) -> None:
        """`output` is a path, or - for stdout."""
        self._p, self._args, self._typed = p, p.args, typed
        self._output = "/dev/stdout" if output == "-" else output
        self._began = time.monotonic()
        self._request: Request | None = None
        self._last: Exchange | None = None
        self._redirects = 0
        self._has_written = False

    async def run(self, request: Request) -> None:
        pause, retries = seconds(self._args, "retry-delay"), self._args.number("retry")
        for number in range(retries + 1):
            self._last, self._redirects, self._has_written = None, 0, False
            try:
                await self._follow(request)
                if number == retries or self._status not in _TRANSIENT:
                    return
            except Failure as failure:
                is_transient = failure.status == _TIMED_OUT or self._status in _TRANSIENT
                if number == retries or not (is_transient or "retry-all-errors" in self._args):
                    raise
                self.complain(failure)
            header = self._last.header("retry-after") if self._last else ""
            retry_after = int(header) if re.fullmatch("[0-9]{1,6}", header) else 0
            await asyncio.sleep(retry_after or pause or min(2**number, 600))

    def complain(self, failure: Failure) -> None:
        if "s" not in self._args or "S" in self._args:
            self._p.warn(str(failure))

    @property
    def _status(self) -> int:
        return self._last.status if self._last else 0

    async def _follow(self, request: Request) -> None:
        limit = seconds(self._args, "m")
        deadline = time.monotonic() + limit if limit else None
        most = self._args.number("max-redirs", 50)
        while True:
            self._request = request
            schemes = ("https",) if "proto" in self._args else ("http", "https")
            if request.url.scheme not in schemes:
                raise Failure(f'(1) Protocol "{request.url.scheme}" not supported or disabled', 1)
            self._trace(">", f"{request.method} {request.url}", *map(": ".join, request.headers()))
            with closing(Exchange(self._p.files, request, deadline)) as exchange:
                await exchange.read_head()
                await self._check_gateway(request, exchange)
                self._last = exchange
                await self._show_head(exchange)
                if "L" not in self._args or not self._location():
                    return await self._deliver(exchange)
            if self._redirects >= most:
                raise Failure(f"(47) Maximum ({most}) redirects followed", 47)
            self._redirects += 1
            request = request.redirected(exchange.status, self._location())

    async def _check_gateway(self, request: Request, exchange: Exchange) -> None:
        """Fails where curl in the container would, which asks for a tunnel first."""
        kind, message = exchange.gateway_error, exchange.reason.partition(": ")[2]
        if kind == "certificate":
            raise Failure(f"(60) {message}", 60)
        is_tunnel = kind and kind != "denied-request" and request.url.scheme == "https"
        if kind and (is_tunnel or "f" in self._args or self._output != "/dev/stdout"):
            self._p.write(f"deskhand: {message}\n".encode(), 2)
        if is_tunnel and self._args.has("f", "fail-with-body"):
            raise _http_error(exchange.status)
        if is_tunnel:
            raise Failure(f"(56) CONNECT tunnel failed, response {exchange.status}", 56)

    def _location(self) -> str:
        text = self._last.header("location") if self._last and 300 <= self._status < 400 else ""
        return codec.text(text.encode("latin-1"))

    def _trace(self, mark: str, *lines: str) -> None:
        if "v" in self._args:
            self._p.write(codec.raw("".join(f"{mark} {line}\n" for line in (*lines, ""))), 2)

    async def _show_head(self, exchange: Exchange) -> None:
        self._trace("<", *codec.text(exchange.head).split("\r\n")[:-2])
        if dump := self._args.get("D"):
            self._p.save("/dev/stdout" if dump == "-" else dump, exchange.head, append=True)
        if self._args.has("i", "I"):
            await self._write(exchange.head)

    async def _deliver(self, exchange: Exchange) -> None:
        failing = self._args.last_of("f", "fail-with-body") if exchange.status >= 400 else ""
        if failing != "f":
            async for piece in exchange.body("compressed" in self._args):
                await self._write(piece)
            if exchange.status != 304:
                await self._write(b"")
        if failing:
            raise _http_error(exchange.status)

    async def _write(self, data: bytes) -> None:
        try:
            if not self._has_written and "create-dirs" in self._args:
                files, directory = self._p.files, posixpath.dirname(self._output)
                for made in (
                    [] if directory.startswith("/dev") else files.make_directories(directory)
                ):
                    files.call("chmod", made, 0o750)
            self._p.save(self._output, data, append=self._has_written)
        except FileError as error:
            raise Failure(f"(23) Failure writing output to {error}", 23) from None
        self._has_written = True
        await self._p.drain()

    def report(self, template: str, failure: Failure | None) -> None:
        last, request, location = self._last, self._request, self._location()
        following = location
        with suppress(Failure):
            following = str(request.redirected(302, location).url) if request and location else ""
        values = {
            "content_type": last.header("content-type") if last else "",
            "errormsg": str(failure).partition(") ")[2] if failure else "",
            "exitcode": failure.status if failure else 0,
            "http_code": f"{self._status:03}",
            "response_code": f"{self._status:03}",
            "method": request.method if request else "",
            "num_redirects": self._redirects,
            "redirect_url": following,
            "size_download": last.received if last else 0,
            "size_upload": max(last.sent, 0) if last else 0,
            "time_total": f"{time.monotonic() - self._began:.6f}",
            "url": self._typed,
            "url_effective": request.url if request else self._typed,
        }
        stream = 1
        for found in _REPORT.finditer(template):
            if found[1] in ("stdout", "stderr"):
                stream = 1 if found[1] == "stdout" else 2
            else:
                text = values[found[1]] if found[1] else _ESCAPES.get(found[0], found[0])
                self._p.write(codec.raw(str(text)), stream)


def _http_error(status: int) -> Failure:
    return Failure(f"(22) The requested URL returned error: {status}", 22)
