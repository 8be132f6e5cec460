"""What a request must pass before it is parsed: who sent it, from which site, and how large it is."""

import asyncio
import re
import traceback
from base64 import b64decode
from contextlib import suppress
from hashlib import sha256
from hmac import compare_digest

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from slgan_mt import report
from slgan_mt.serving.responses import refusal

MOST_REQUESTS = 512  # under way at once, each of which may hold a body
BODY_SECONDS = 30.0  # for a body to arrive; a stalled client would keep its place, and the server from stopping
_LOOPBACK = re.compile(r"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?", re.IGNORECASE)


class Guard:
    def __init__(self, app: ASGIApp, token: str | None, max_body: int) -> None:
        self._app, self._max_body, self._under_way = app, max_body, 0
        self._digest = sha256(token.encode()).digest() if token else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        self._under_way += 1
        try:
            request = Request(scope, receive)
            self._admit(request)
            first: list[Message] = [{"type": "http.request", "body": await self._body(request)}]

            async def replay() -> Message:
                return first.pop() if first else await receive()

            await self._app(scope, replay, send)
        except HTTPException as error:
            await refusal(error.status_code, error.detail, error.headers)(scope, receive, send)
        except ClientDisconnect:
            pass
        except Exception as error:
            # Without its message, which may quote the text.
            frames = "".join(traceback.format_tb(error.__traceback__))
            report.say(f"A request failed with {type(error).__name__}:\n{frames}", "red")
            await refusal(500, f"The server failed with {type(error).__name__}.")(scope, receive, send)
        finally:
            self._under_way -= 1

    def _admit(self, request: Request) -> None:
        headers, is_probe = request.headers, request.method == "GET" and request.scope["path"] == "/health"
        if not self._digest:
            # Any web page can point a name of its own at loopback, and then read the answers.
            if not _LOOPBACK.fullmatch(headers.get("host", "")):
                raise HTTPException(403, "Without SLGAN_TOKEN, the Host must be localhost or a loopback address.")
        elif not is_probe and not compare_digest(sha256(_credential(headers)).digest(), self._digest):
            cause = "Send the server's token, as a Bearer token or as the password of Basic authentication."
            raise HTTPException(401, cause, {"WWW-Authenticate": 'Basic realm="slgan", charset="UTF-8"'})
        if request.method != "GET" and _is_cross_site(headers):
            raise HTTPException(403, "Requests from the pages of other sites are refused.")
        if self._under_way > MOST_REQUESTS and not is_probe:
            raise HTTPException(503, f"{MOST_REQUESTS} requests are under way. Try again shortly.")

    async def _body(self, request: Request) -> bytes:
        body = bytearray()
        self._check_size(int(request.headers.get("content-length", 0)))
        try:
            async with asyncio.timeout(BODY_SECONDS):
                async for part in request.stream():
                    body += part
                    self._check_size(len(body))
        except TimeoutError:
            cause = f"The body did not arrive within {BODY_SECONDS:g} seconds."
            raise HTTPException(408, cause, {"Connection": "close"}) from None
        return bytes(body)

    def _check_size(self, size: int) -> None:
        if size > self._max_body:
            raise HTTPException(413, f"The body is over {self._max_body} bytes. Send less, or raise --max-body.")


def _credential(headers: Headers) -> bytes:
    """Browsers and Label Studio can only send a password."""
    scheme, _, value = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return b64decode(value).partition(b":")[2]
    return value.strip().encode("latin-1") if scheme.lower() == "bearer" else b""


def _is_cross_site(headers: Headers) -> bool:
    """A browser would send a remembered password with another site's form too. Other clients send neither header."""
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    return "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")
