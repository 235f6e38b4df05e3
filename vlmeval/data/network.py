"""Whether the hub can be used, and what to say when it refuses."""

import functools
from typing import Any

GATED = "is gated. Accept its terms on its page on the hub, then log in with `hf auth login`, or set HF_TOKEN."
PATIENCE = 60
"""Seconds for a reply. A busy mirror is slow to answer, and a blocked host does not connect at all."""
_TIMEOUTS = (10, PATIENCE)  # To connect, and to answer.


def is_gated(error: BaseException | None) -> bool:
    """`datasets` wraps the client's error in one of its own."""
    from huggingface_hub.errors import GatedRepoError

    return error is not None and (isinstance(error, GatedRepoError) or is_gated(error.__cause__))


@functools.cache
def hub_trouble() -> str:
    """Why the hub cannot be used, or an empty string. Its clients would retry for minutes before they said so."""
    from huggingface_hub import constants

    if constants.HF_HUB_OFFLINE:
        return "HF_HUB_OFFLINE is set"
    session = _session()
    # A mirror may send its front page on to the hub itself. Of the two libraries, `requests` would not follow.
    stay = {"follow_redirects": False} if hasattr(session, "follow_redirects") else {}
    try:
        session.head(constants.ENDPOINT, timeout=_TIMEOUTS, **stay)
    except Exception as error:
        return f"{constants.ENDPOINT} cannot be reached ({type(error).__name__})"
    return ""


def fetch(url: str) -> bytes:
    """A file from outside the hub. No token is sent."""
    response = _session().get(url, timeout=_TIMEOUTS)
    response.raise_for_status()
    return bytes(response.content)


def _session() -> Any:
    """The hub client's own, so that we trust the same certificates. Its library, and its errors, vary by version."""
    from huggingface_hub import get_session

    return get_session()
