"""Ask a running collector to do an operation."""

import inspect
from collections.abc import Callable
from typing import Any

import msgspec
import urllib3

from spinwatch_collector.service import running
from spinwatch_collector.service.config import Config
from spinwatch_queries.errors import UserError

DEFAULT_URL = "http://127.0.0.1:4318"
VERSION_HEADER = "spinwatch-version"
ANSWER_SECONDS = 5


class NoAnswer(UserError):
    """Something holds the port, and is silent."""


class Remote:
    def __init__(self, url: str, config: Config) -> None:
        self.url = url.rstrip("/")
        self._token = config.token.get_secret_value() if config.token else ""

    def is_running(self) -> bool:
        """Say whether spinwatch answers there, since any other OTLP collector may hold the same port."""
        try:
            reply = urllib3.request("GET", f"{self.url}/healthz", timeout=ANSWER_SECONDS, retries=False)
        except urllib3.exceptions.ReadTimeoutError:
            raise NoAnswer(f"The collector at {self.url} does not answer. It may be suspended or overloaded.") from None
        except urllib3.exceptions.HTTPError:
            return False
        return VERSION_HEADER in reply.headers

    def __call__(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        signature = inspect.signature(function, eval_str=True)
        _, *arguments = signature.bind(None, *args, **kwargs).arguments.items()
        try:
            body = msgspec.json.encode(dict(arguments))
        except UnicodeEncodeError as error:
            raise UserError(f"{error.object!r} is not text in this locale's encoding.") from None
        try:
            return msgspec.json.decode(self._post(f"/api/{function.__name__}", body), type=signature.return_annotation)
        except msgspec.ValidationError:
            raise UserError(f"The collector at {self.url} runs another release of spinwatch. Restart it.") from None

    def send_spans(self, request: bytes, seconds: float = 30) -> None:
        """`request` is OTLP JSON. One that timed out may yet be stored, but a resent span replaces itself."""
        self._post("/v1/traces", request, seconds)

    def _post(self, path: str, body: bytes, seconds: float | None = None) -> bytes:
        reply = self._request(path, body, seconds)
        if reply.status == 401 and (own := running.follow(reply.headers.get(running.HINT_HEADER, ""))):
            self.url, self._token = own.url, own.secret
            reply = self._request(path, body, seconds)
        if reply.status == 200:
            return reply.data
        if reply.headers.get("content-type") == "application/json":
            raise UserError(reply.json().get("message"))
        raise UserError(f"The collector at {self.url} answered {reply.status} {reply.reason}; see its log.")

    def _request(self, path: str, body: bytes, seconds: float | None) -> urllib3.BaseHTTPResponse:
        headers = {"content-type": "application/json"}
        if self._token:
            headers["authorization"] = f"Bearer {self._token}"
        timeout = urllib3.Timeout(connect=10, read=seconds)
        try:
            return urllib3.request("POST", self.url + path, body=body, headers=headers, timeout=timeout, retries=False)
        except urllib3.exceptions.HTTPError as error:
            raise UserError(f"Lost the collector at {self.url}: {error}") from None
