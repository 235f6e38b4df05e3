"""A quick check that the hub answers, because its clients retry for minutes when it does not."""

import functools


@functools.cache
def hub_trouble() -> str:
    """Why the hub cannot be used, or an empty string."""
    import httpx
    from huggingface_hub import constants

    if constants.HF_HUB_OFFLINE:
        return "HF_HUB_OFFLINE is set"
    try:
        httpx.head(constants.ENDPOINT, timeout=5)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        return f"{constants.ENDPOINT} cannot be reached ({type(error).__name__})"
    return ""
