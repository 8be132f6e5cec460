"""JSON answers, and the one shape of a refusal."""

import json
from collections.abc import Mapping
from typing import Any, TypedDict

from pydantic_core import PydanticSerializationError, to_json
from starlette.responses import JSONResponse


class Refusal(TypedDict):
    detail: str


class Json(JSONResponse):
    def render(self, content: Any) -> bytes:
        try:
            return to_json(content)
        except (PydanticSerializationError, UnicodeError):  # half of a surrogate pair, which only an escape can carry
            return json.dumps(content).encode()


def refusal(status: int, cause: str, headers: Mapping[str, str] | None = None) -> Json:
    return Json(Refusal(detail=cause), status, {"Retry-After": "1"} if status == 503 else headers)
