"""What may be written of the fields of `--request`. Any text in them may be a secret, whatever its field is called."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from vlmeval.options.record import json_or_text

_CREDENTIAL = re.compile(
    r"secret|passw|credential|authorization|cookie|(^|\.|api|access|auth|bearer|private|session)[_-]?(key|token)$",
    re.IGNORECASE,
)
_KEYWORDS = ("", "none", "minimal", "low", "medium", "high", "auto", "required", "enabled", "disabled")


def redacted(value: Any, name: str = "") -> Any:
    """A credential leaves no trace, so a new one is the same way of asking. Other text is told apart by its hash."""
    if _is_credential(name, value):
        return "[secret]"
    if isinstance(value, Mapping):
        return {key: redacted(inner, str(key)) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [redacted(inner) for inner in value]
    if isinstance(value, str) and value not in _KEYWORDS:
        return f"[hash {hashlib.sha256(value.encode(errors='replace')).hexdigest()[:8]}]"
    return value


def as_setting(fields: Mapping[str, Any]) -> str:
    """Redacted fields as one text, which is the same for the same fields."""
    return json.dumps(fields, ensure_ascii=False, sort_keys=True, separators=(",", ":"))


def withheld(value: Any, name: str = "", credential: bool = False) -> Iterator[tuple[str, bool]]:
    """Each text that `redacted` takes out, and whether it is a credential."""
    credential = credential or _is_credential(name, value)
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from withheld(inner, str(key), credential)
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from withheld(inner, "", credential)
    elif (credential and value) or redacted(value) != value:
        yield str(value), credential


def redacted_pair(pair: str) -> str:
    """KEY=VALUE, as the command line has it."""
    name, _, text = pair.partition("=")
    value = json_or_text(text)
    shown = redacted(value, name.strip())
    if shown == value:
        return pair
    return f"{name}={shown if isinstance(shown, str) else json.dumps(shown, ensure_ascii=False)}"


def _is_credential(name: str, value: Any) -> bool:
    return bool(_CREDENTIAL.search(name)) and value not in ("", None) and not isinstance(value, bool)
