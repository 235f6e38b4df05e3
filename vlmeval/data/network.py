"""Whether the hub can be used, and what to say when it refuses."""

import functools

GATED = "is gated. Accept its terms on its page on the hub, then log in with `hf auth login`, or set HF_TOKEN."


def is_gated(error: BaseException | None) -> bool:
    """`datasets` wraps the client's error in one of its own."""
    from huggingface_hub.errors import GatedRepoError

    return error is not None and (isinstance(error, GatedRepoError) or is_gated(error.__cause__))


@functools.cache
def hub_trouble() -> str:
    """Why the hub cannot be used, or an empty string. Its clients would retry for minutes before they said so."""
    import httpx
    from huggingface_hub import constants

    if constants.HF_HUB_OFFLINE:
        return "HF_HUB_OFFLINE is set"
    try:
        httpx.head(constants.ENDPOINT, timeout=5)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        return f"{constants.ENDPOINT} cannot be reached ({type(error).__name__})"
    return ""
