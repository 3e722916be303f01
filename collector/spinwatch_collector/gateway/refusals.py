"""The gateway's own answers, in the shape of each provider's errors."""

from typing import Any

from aiohttp import web

from spinwatch.core.json_text import encode
from spinwatch.core.vendors import programs

SPENT = 402
# Each status has a type at Anthropic, which OpenAI's clients accept too, and a name at Google.
_KINDS = {
    400: ("invalid_request_error", "INVALID_ARGUMENT"),
    401: ("authentication_error", "UNAUTHENTICATED"),
    SPENT: ("billing_error", "FAILED_PRECONDITION"),
    403: ("permission_error", "PERMISSION_DENIED"),
    404: ("not_found_error", "NOT_FOUND"),
    413: ("request_too_large", "INVALID_ARGUMENT"),
    426: ("invalid_request_error", "INVALID_ARGUMENT"),
    429: ("rate_limit_error", "RESOURCE_EXHAUSTED"),
    502: ("api_error", "UNAVAILABLE"),
}


class Refusal(Exception):
    def __init__(self, status: int, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.status, self.code = status, code

    def response(self, request: web.BaseRequest, run_headers: dict[str, str]) -> web.Response:
        status, message, (kind, google_status) = self.status, f"spinwatch: {self}", _KINDS[self.status]
        headers = run_headers | ({} if status in (429, 502) else {"x-should-retry": "false"})
        program = programs.by_user_agent(request.headers.get("originator") or request.headers.get("user-agent", ""))
        body: dict[str, Any] = {"error": {"message": message, "type": kind, "param": None, "code": self.code}}
        if "anthropic-version" in request.headers or "/v1/messages" in request.path:
            body = {"type": "error", "error": {"type": kind, "message": message}}
        elif "x-goog-api-key" in request.headers or request.path.lower().endswith("generatecontent"):
            body = {"error": {"code": status, "message": message, "status": google_status}}
        elif status == SPENT and program and program.stops_at:
            status, body["error"]["type"], shown = program.stops_at
            headers[shown] = ascii(message.rstrip("."))[1:-1]  # The program puts a comma after it.
        return web.Response(status=status, body=encode(body), content_type="application/json", headers=headers)
