"""Requests to the hub, its mirror or another host: where they go, when they are repeated, and why one failed."""

import contextlib
import errno
import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar
from unittest import mock
from urllib.parse import urlsplit

from vlmeval import notices
from vlmeval.errors import VlmevalError, first_line
from vlmeval.notices import Notice

T = TypeVar("T")
PATIENCE = 60
"""Seconds for a reply. A busy mirror is slow to answer, and a blocked host does not connect at all."""
_TIMEOUTS: Any = (10, PATIENCE)  # To connect, and to answer. Every version of the client takes a pair.
_PAUSES = (1, 3)  # Seconds before each further try.
_PASSING = (408, 429, 500, 502, 503, 504)
_OF_THE_DISK = (errno.ENOSPC, errno.EACCES, errno.EROFS)
_hosts: dict[str, Notice | None] = {}
"""Those that have been tried, each with why it gave no answer. Waiting for it again would cost as long each time."""


class Unreachable(VlmevalError):
    """Files cannot be had here and now, though nothing is wrong with the command."""

    def __init__(self, cause: Notice, message: str = "", /, **arguments: object) -> None:
        super().__init__(message or "{cause}", cause=cause, **arguments)
        self.cause = cause


def forget_hosts() -> None:
    """A program's next call tries them anew."""
    _hosts.clear()


def endpoint() -> str:
    """The client reads HF_ENDPOINT as it is imported, which in a program may be before the variable is set."""
    from huggingface_hub import constants

    url = os.environ.get("HF_ENDPOINT", "").rstrip("/") or str(constants.ENDPOINT)
    if not re.match(r"(?i)https?://[^/]", url):  # It is not shown, as it may hold a password.
        raise VlmevalError("HF_ENDPOINT must be an address that begins with https:// or http://. Set it again.")
    return url


def from_hub(request: Callable[[], T], repo: str, patient: bool = True) -> T:
    """Call the hub's client, or raise `Unreachable`. It need not be `patient` where the cache can stand in."""
    from huggingface_hub.errors import GatedRepoError

    _refuse_offline()
    url = endpoint()
    if patient and url not in _hosts:
        _probe(url)
    hurried = f"{url}, in a hurry"  # A hub that was too slow for that may still serve one who waits.
    if trouble := _hosts.get(url) or (None if patient else _hosts.get(hurried)):
        raise Unreachable(notices.HUB_FAILED(trouble=trouble))
    try:
        with _staying_at(url):
            return _retried(request, _PAUSES if patient else _PAUSES[:1])
    except Exception as error:  # The client raises its own errors and its transport's, which vary by version.
        if getattr(error, "errno", None) in _OF_THE_DISK:
            raise
        if any(isinstance(one, GatedRepoError) for one in _causes(error)):
            raise Unreachable(notices.GATED(repo=repo)) from error
        trouble = _described(error, url)
        if not patient and not _status(error):
            _hosts[hurried] = trouble
        raise Unreachable(notices.HUB_FAILED(trouble=trouble)) from error


def fetch(url: str) -> bytes:
    """A file from outside the hub. No token is sent."""
    from huggingface_hub import get_session  # So that we trust the same certificates.

    def get() -> bytes:
        response = get_session().get(url, timeout=_TIMEOUTS)
        if response.status_code not in _PASSING:
            _hosts[host] = None
        response.raise_for_status()
        return bytes(response.content)

    _refuse_offline()
    host = urlsplit(url).netloc
    if trouble := _hosts.get(host):
        raise Unreachable(notices.HOST_FAILED(trouble=trouble))
    try:
        return _retried(get)
    except Exception as error:
        trouble = _described(error, url)
        _hosts.setdefault(host, trouble)
        raise Unreachable(notices.HOST_FAILED(trouble=trouble)) from error


def _refuse_offline() -> None:
    from huggingface_hub import constants

    if constants.HF_HUB_OFFLINE:
        raise Unreachable(notices.OFFLINE())


def _probe(url: str) -> None:
    """Does the hub answer at all? Its clients would retry for minutes before they said that it does not."""
    from huggingface_hub import get_session

    session = get_session()
    # A mirror may send its front page on to the hub itself. Of the two libraries, `requests` would not follow.
    stay: dict[str, Any] = {"follow_redirects": False} if hasattr(session, "follow_redirects") else {}
    try:
        _retried(lambda: session.head(url, timeout=_TIMEOUTS, **stay))
        _hosts[url] = None
    except Exception as error:
        _hosts[url] = _described(error, url)


@contextlib.contextmanager
def _staying_at(url: str) -> Iterator[None]:
    """Xet fetches large files from the hub's own storage, whatever the endpoint. A program gets its settings back."""
    from huggingface_hub import constants, file_download

    template: dict[str, Any] = {"HUGGINGFACE_CO_URL_TEMPLATE": url + "/{repo_id}/resolve/{revision}/{filename}"}
    changes = {"ENDPOINT": url, **template}
    if urlsplit(url).hostname != "huggingface.co" and "HF_HUB_DISABLE_XET" not in os.environ:
        changes["HF_HUB_DISABLE_XET"] = True
    # Before 1.0, `file_download` has its own copy of the template.
    with mock.patch.multiple(constants, **changes), mock.patch.multiple(file_download, create=True, **template):
        yield


def _retried(request: Callable[[], T], pauses: Sequence[float] = _PAUSES) -> T:
    """The client repeats some requests itself, but no listing, and in its later versions no download's first byte."""
    for pause in pauses:
        try:
            return request()
        except Exception as error:
            if not _may_pass(error):
                raise
        time.sleep(pause)
    return request()


def _may_pass(error: Exception) -> bool:
    from huggingface_hub.errors import LocalEntryNotFoundError

    if isinstance(error, LocalEntryNotFoundError):  # The client has tried several times already.
        return False
    if status := _status(error):
        return status in _PASSING
    if isinstance(error, FileNotFoundError):  # `datasets` 3 takes a listing that fails for a file that is absent.
        return True
    broken = _of_transport(error)
    return broken is not None and "Timeout" not in type(broken).__name__  # That has had its time.


def _described(error: Exception, url: str) -> Notice:
    """It is stored and shared, so of the address it keeps only the host."""
    host = urlsplit(url).hostname or url
    if status := _status(error):
        return notices.HTTP_ERROR(host=host, status=status)
    if broken := _of_transport(error):
        return notices.NO_ANSWER(host=host, error=type(broken).__name__)
    return notices.ODD_ANSWER(host=host, error=first_line(error).replace(url, host))


def _status(error: Exception) -> int | None:
    statuses = (getattr(getattr(one, "response", None), "status_code", None) for one in _causes(error))
    return next(filter(None, statuses), None)


def _of_transport(error: Exception) -> BaseException | None:
    """The client is built on `requests`, `httpx` or `httpx2`, by its version."""
    for one in _causes(error):
        if type(one).__module__.startswith(("requests", "httpx")) and not isinstance(one, ValueError):
            return one
    return None


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """The client and `datasets` wrap an error in their own."""
    while error:
        yield error
        error = error.__cause__
