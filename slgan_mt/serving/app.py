"""The routes, and how a failure becomes a status."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict
from urllib.parse import parse_qs

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, Field
from starlette.requests import ClientDisconnect
from xxhash import xxh3_64

from slgan_mt import __version__
from slgan_mt.errors import InputError
from slgan_mt.serving import label_studio
from slgan_mt.serving.batching import Batcher, BusyError, Tag, Text, TooLargeError
from slgan_mt.serving.guard import Guard
from slgan_mt.serving.responses import Json, Refusal, refusal
from slgan_mt.storage.spec import as_array
from slgan_mt.tagging.page import form_page
from slgan_mt.tagging.results import Result
from slgan_mt.tagging.tagger import Tagger

_STATUSES = {InputError: 422, TooLargeError: 413, BusyError: 503}
_REFUSALS = {
    400: "The body cannot be decoded.",
    401: "The token is missing or wrong.",
    403: "The request comes from another site, or names another host.",
    408: "The body took too long to arrive.",
    413: "The request is too large.",
    422: "The body is not what the route takes.",
    503: "The queue is full.",
}
_PAGE_HEADERS = {"Content-Security-Policy": "form-action 'self'; frame-ancestors 'none'", "Cache-Control": "no-store"}


@dataclass(frozen=True)
class ServerSettings:
    max_body: int
    max_queue: int
    token: str | None = field(default=None, repr=False)


class Texts(BaseModel, extra="forbid"):
    texts: list[Text] = Field(description="Each is a string, or a list of words.", examples=[["小王明天去杭州。"]])


class Results(TypedDict):
    results: list[Result]


class Health(TypedDict):
    status: Literal["UP"]
    queued: int


def create_app(tagger: Tagger, settings: ServerSettings, tag_batch: Tag | None = None) -> FastAPI:
    """`tag_batch` takes the tagger's place in tagging, to compare another model behind the same server."""
    # Two of the encoder's batches are enough to reach its full rate, and a new request waits for no more.
    batcher = Batcher(tag_batch or tagger, 2 * tagger.network.token_budget, settings.max_queue)
    app = _bare_app(settings)

    async def tag(request: Request, texts: Sequence[Text]) -> list[Result]:
        """For as long as the client waits."""
        work, gone = asyncio.create_task(batcher.tag(texts)), asyncio.ensure_future(request.receive())
        gone.add_done_callback(lambda _: work.cancel())
        try:
            return await work
        except asyncio.CancelledError:
            if gone.done():
                raise ClientDisconnect from None
            raise
        finally:
            gone.cancel()

    @app.post("/tag", response_model=Results)
    async def tag_texts(body: Texts, request: Request) -> Json:
        """A result for each text, as `slgan predict` writes it."""
        return Json(Results(results=await tag(request, body.texts)))

    @app.get("/health", openapi_extra={"security": []})
    async def health() -> Health:
        """`queued` counts the characters of the requests under way."""
        return {"status": "UP", "queued": batcher.queued}

    @app.api_route("/", methods=["GET", "POST"], include_in_schema=False)
    async def page(request: Request) -> HTMLResponse:
        form = parse_qs((await request.body()).decode(errors="replace"))
        text = form.get("text", [""])[0].replace("\r\n", "\n")  # a form sends each line break as two characters
        (result,) = await tag(request, [text])
        html = await asyncio.to_thread("".join, form_page(result, [f"Tasks: {', '.join(tagger.tasks.values())}"]))
        return HTMLResponse(html, headers=_PAGE_HEADERS)

    app.include_router(label_studio.routes(tagger, _version(tagger), tag))
    if settings.token:
        schema, schemes = app.openapi(), ("bearer", "basic")
        schema["components"]["securitySchemes"] = {name: {"type": "http", "scheme": name} for name in schemes}
        schema["security"] = [{name: []} for name in schemes]
    return app


def _bare_app(settings: ServerSettings) -> FastAPI:
    refusals: dict[int | str, dict[str, Any]] = {
        status: {"model": Refusal, "description": cause} for status, cause in _REFUSALS.items()
    }
    app = FastAPI(
        title="slgan-mt",
        version=__version__,
        responses=refusals,
        docs_url=None,  # both of these pages load their scripts from other sites
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},  # it may quote texts
    )
    app.add_middleware(Guard, token=settings.token, max_body=settings.max_body)

    async def refuse(_: Request, error: Exception) -> Json:
        return refusal(next(status for kind, status in _STATUSES.items() if isinstance(error, kind)), str(error))

    for kind in _STATUSES:
        app.add_exception_handler(kind, refuse)
    app.exception_handler(RequestValidationError)(_refuse_body)
    return app


async def _refuse_body(_: Request, error: RequestValidationError) -> Json:
    """In place of FastAPI's answer, which lists every fault and sends the input back."""
    fault = error.errors()[0]
    if fault["type"] == "json_invalid":
        return refusal(400, f"The body is not JSON: {fault['ctx']['error']} at character {fault['loc'][1]}.")
    if isinstance(error.body, bytes):
        return refusal(422, "Send JSON, with the header Content-Type: application/json.")
    if fault["loc"][1:2] == ("texts",) and fault["loc"][2:]:
        return refusal(422, f"texts.{fault['loc'][2]}: A text is a string, or a list of words.")
    return refusal(422, f"{'.'.join(map(str, fault['loc'][1:])) or 'body':.200}: {fault['msg']}.")


def _version(tagger: Tagger) -> str:
    """Label Studio asks again about a task only when this has changed. Any training moves the CRFs' weights."""
    digest = xxh3_64(repr((dict(tagger.tasks), tagger.spec.graph and tagger.spec.graph.precision)).encode())
    for name in sorted(name for name in tagger.weights if ".crf." in name):
        digest.update(as_array(tagger.weights[name]).tobytes())
    return f"slgan-{digest.hexdigest()[:8]}"
