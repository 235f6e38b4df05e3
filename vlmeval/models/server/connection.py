"""Requests to a server: its address and key, a deadline for each, and retries."""

import contextlib
import ipaddress
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import anyio
import httpx
from anyio.from_thread import BlockingPortal, start_blocking_portal
from httpx_retries import Retry, RetryTransport

from vlmeval.errors import ItemError, VlmevalError, first_line
from vlmeval.languages import tr
from vlmeval.redacting import withheld

ATTEMPTS = 4
BACK_OFF = 0.5  # Seconds, doubled at each attempt.
_LONGEST_WAIT = 120
_TRANSIENT_STATUSES = (408, 429, *range(500, 1000))
_SHORTEST_KEY = 8  # A shorter one is a placeholder for a server that needs none, and may be an ordinary word.


class Failure(ItemError):
    """A request got no usable reply."""

    def __init__(self, cause: str, status: int | None = None, server_text: str = "") -> None:
        super().__init__("The request to the server failed: {cause}.", cause=cause)
        self.cause = cause
        self.status = status
        self.server_text = server_text
        """The server's own words."""

    @property
    def is_transient(self) -> bool:
        """It says more of the server's state than of the request."""
        return self.status is None or self.status in _TRANSIENT_STATUSES


class _Retry(Retry):
    def parse_retry_after(self, retry_after: str) -> float:
        """A longer wait means a spent quota, and trying sooner would only stall the run."""
        wait = super().parse_retry_after(retry_after)
        if wait > _LONGEST_WAIT:
            raise Failure(tr("it asks for a wait of {wait:.0f} seconds", wait=wait))
        return wait


class Connection(httpx.AsyncBaseTransport):
    """Any thread may use it. Requests run on an event loop, as only there can one be broken off at any point."""

    def __init__(
        self, client: httpx.AsyncClient, portal: BlockingPortal, secrets: Sequence[tuple[str, bool]], timeout: float
    ) -> None:
        self.address = str(client.base_url).rstrip("/")
        self._client = client
        self._portal = portal
        self._secrets = [text for text, _ in secrets]
        self._credentials = [text for text, is_credential in secrets if is_credential and len(text) >= _SHORTEST_KEY]
        self._timeout = timeout

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        """One attempt."""
        try:
            with anyio.fail_after(self._timeout):  # httpx's own limits are for each read, and a reply may drip.
                return await self._client.send(request)
        except TimeoutError as error:
            raise Failure(
                tr("no whole reply came within the --timeout of {timeout:g} seconds", timeout=self._timeout)
            ) from error
        except httpx.HTTPError as error:
            raise Failure(f"{type(error).__name__}, {_without(self._secrets, first_line(error))}") from error

    def get(self, path: str) -> httpx.Response:
        return self._portal.call(self.handle_async_request, self._client.build_request("GET", path))

    def post(self, path: str, body: dict[str, Any], attempts: int = ATTEMPTS) -> Any:
        """The server's JSON reply. A failure that may pass is tried again, after a longer wait each time."""
        retry = _Retry(
            total=attempts - 1,
            allowed_methods=["POST"],
            status_forcelist=_TRANSIENT_STATUSES,
            retry_on_exceptions=[Failure],
            backoff_factor=BACK_OFF / 2,
            backoff_jitter=0,
            validate_response=lambda reply: self._content(reply) if reply.is_success else None,
        )
        request = self._client.build_request("POST", path, json=body)
        return self._content(self._portal.call(RetryTransport(self, retry).handle_async_request, request))

    def without_credentials(self, text: str) -> str:
        """For a model's reply, which may rightly hold other texts of `--request`, such as a list of choices."""
        return _without(self._credentials, text)

    def _content(self, reply: httpx.Response) -> Any:
        """For a stream, a list of its events."""
        if not reply.is_success:
            raise self._refusal(reply.status_code, reply.text)
        try:
            if not reply.content.startswith(b"data:"):
                return reply.json()
            events = [json.loads(data) for data in re.findall(rb"(?m)^data: ?(\{.*)", reply.content)]
        except ValueError as error:
            raise Failure("its reply is malformed, and not JSON") from error
        if errors := [event["error"] for event in events if event.get("error")]:  # The status had gone out before.
            raise self._refusal(500, str(errors[0]))
        return events

    def _refusal(self, status: int, text: str) -> Failure:
        server_text = " ".join(_without(self._secrets, text).split())[:300]  # It may quote the request.
        return Failure(
            tr("status {status}, {server_text}", status=status, server_text=server_text), status, server_text
        )


def _without(secrets: Sequence[str], text: str) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        quoted = (json.dumps(secret), json.dumps(secret, ensure_ascii=False), repr(secret))
        spellings = "|".join(map(re.escape, [*(one[1:-1] for one in quoted), secret]))
        text = re.sub(spellings if len(secret) >= _SHORTEST_KEY else rf"(?<!\w)({spellings})(?!\w)", "[key]", text)
    return text


@contextlib.contextmanager
def connect(base: str, key_variable: str, timeout: float, fields: Mapping[str, Any]) -> Iterator[Connection]:
    """Leaving the block, as Ctrl-C does, breaks off the requests that are under way."""
    if "@" in base.split("/")[2] or "?" in base:
        raise VlmevalError(
            "The server's URL must hold no password or query. Put a key in {key_variable}.", key_variable=key_variable
        )
    key = os.environ.get(key_variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise VlmevalError("{key_variable} holds characters that a key cannot have.", key_variable=key_variable)
    base = base.rstrip("/").removesuffix("/chat/completions")
    if base.count("/") == 2:  # A host with no path.
        base += "/v1"
    try:
        url = httpx.URL(base)
    except httpx.InvalidURL as error:
        raise VlmevalError("{base} is not a valid URL: {error}.", base=base, error=error) from error
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    # A proxy's localhost is not ours. Given a transport, httpx ignores http_proxy and the like.
    transport = httpx.AsyncHTTPTransport() if _is_this_machine(url.host) else None
    client = httpx.AsyncClient(base_url=url, headers=headers, transport=transport, timeout=None)
    with start_blocking_portal() as portal:
        with portal.wrap_async_context_manager(client):
            yield Connection(client, portal, list(withheld({"api_key": key, "request": fields})), timeout)
        portal.call(portal.stop, True)  # Or it would wait for the retries of work that was given up.


def _is_this_machine(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified
