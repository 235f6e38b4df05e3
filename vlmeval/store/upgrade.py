"""Bring the records of a format 1 folder up to format 2 as they are read. No other module knows format 1.

Two releases wrote it, and 0.1 stored less than 0.2. Each function takes a record's JSON, which it may change in place,
and passes one of format 2 through.
"""

import json
import re
import shlex
from typing import Any

import msgspec

from vlmeval.controls import BLIND
from vlmeval.invocation import without_secrets
from vlmeval.notices import KINDS, TEXT, Notice
from vlmeval.redacting import as_setting, redacted
from vlmeval.store.format import FORMAT, plain_version
from vlmeval.store.results import Json, with_blind_joined

_FILE_SUMMARY = "Your file "


def manifest(stored: Json) -> Json:
    if stored["format"] != 1:
        return stored
    model = stored["model"]
    model["notices"] = _notices(model["warnings"], model.get("notices"))
    _redact_request(model.get("settings") or {})
    for past in stored.get("history", ()):
        if "--request" in past["command"]:
            past["command"] = shlex.join(without_secrets(shlex.split(past["command"])))
    if "address" in model.get("hashes", {}):
        stored.setdefault("served", {}).setdefault("model", {"hashes": model["hashes"]})
    return stored | {"format": FORMAT}


def header(stored: Json) -> Json:
    if "format" in stored:
        return stored
    stored |= _shared_with_results(stored)
    stored["from_yaml"] = stored["summary"].startswith("An lm-eval ")
    return stored | {
        **_scorer(stored),
        "format": FORMAT,
        # Some answers were asked for wrongly: a 16-bit picture shown as white, turns out of order, a doubled BOS.
        "resumable": False,
        "judged": bool(stored["judged"]),
        "size": int(stored["size"] or 0) or None,
        "subtask_axis": stored["subtask_axis"] or "",
        "partial_reasons": _notices(stored["partial"], stored.get("partial_reasons")),
        "notices": _notices(stored["notes"], stored.get("notices")),
    }


def item(stored: Json) -> Json:
    if "spelt" in stored:
        stored["choice_indices"] = stored["spelt"]
    return with_blind_joined(stored)


def task_result(stored: Json, format: int) -> Json:
    if format != 1:
        return stored
    for finding in stored.get("controls", {}).values():
        finding["notice"] = _notice(finding["verdict"], finding.get("notice"))
    counts = stored["counts"]
    if "blind_error" in counts:
        counts["control_errors"] = {BLIND.name: counts["blind_error"], **counts.get("control_errors", {})}
    return stored | _shared_with_results(stored) | {"notices": _notices(stored["warnings"], stored.get("notices"))}


def sample_line(stored: Json) -> Json:
    """A line does not say its format. In format 1 these fields are of whatever type a program gave them."""
    if "cluster" in stored:
        stored["cluster"] = str(stored["cluster"])
    if "gold" in stored:
        stored["gold"] = int(stored["gold"])
    stored["references"] = list(stored["references"])
    return stored


def _shared_with_results(stored: Json) -> Json:
    """The fields that a task has both in its header and in results.json."""
    summary = str(stored["summary"] or "")
    _redact_request(stored["settings"])
    return {
        "summary": "An lm-eval group" if summary.startswith("An lm-eval group") else summary,
        "citation": str(stored["citation"] or ""),
        "file": summary.removeprefix(_FILE_SUMMARY) if summary.startswith(_FILE_SUMMARY) else "",
        "protocol": _signature(stored["protocol"]),
    }


# Notices


def _notices(sentences: list[str], coded: list[Json] | None) -> list[Json]:
    """0.1 stored only the sentences."""
    return [_notice(sentence, coded[at] if coded else None) for at, sentence in enumerate(sentences)]


def _notice(sentence: str, coded: Json | None) -> Json:
    """A notice that today's list cannot word stays as its English sentence, so a code can be retired freely."""
    if coded and _can_be_worded(msgspec.convert(coded, Notice)):
        return coded
    return dict(msgspec.to_builtins(TEXT(text=str(sentence))))


def _can_be_worded(notice: Notice) -> bool:
    try:
        str(notice)
    except (KeyError, ValueError, TypeError):  # Its wording takes other arguments now.
        return False
    quoted = [value for value in notice.arguments.values() if isinstance(value, Notice)]
    return notice.code in KINDS and all(map(_can_be_worded, quoted))


# Signatures


def _signature(stored: Json) -> Json:
    for name in ("chat", "thinking", "bos"):
        if name in stored:
            stored[name] = stored[name] == "on"
    for name, parse in (("decoding", _decoding), ("samples", _samples), ("request", _request)):
        if name in stored:
            stored[name] = parse(stored[name])
    for role in stored.keys() & {"judge", "verifier"}:  # Its name and identity, and then its request.
        stored[role] = re.sub(r"(?<=@[0-9a-f]{8})\{.*", lambda found: as_setting(_request(found[0])), stored[role])
    stored["options"] = {name: stored.pop(name) for name in ("system", "bos") if name in stored}
    for name in stored.keys() & {"limit", "shots"}:
        stored[name] = None if stored[name] == "none" else int(stored[name])
    return stored | {"version": plain_version(stored["version"])}


def _decoding(packed: str) -> Json:
    """From `greedy,32`, `by-request,32` or `temperature-0.7,seed-1234,256,stops-9f3a`."""
    decoding: Json = {"temperature": 0.0}
    for part in packed.split(","):
        name, _, value = part.partition("-")
        if name in ("temperature", "seed"):
            decoding[name] = json.loads(value)
        elif name == "stops":
            decoding[name] = value
        elif part == "by-request":
            decoding["temperature"] = None
        elif part != "greedy":
            decoding["max_new_tokens"] = int(float(part))
    return decoding


def _samples(packed: str) -> Json:
    """From `5,temperature-0.8,seed-1234`."""
    count, temperature, seed = packed.split(",")
    return {
        "count": int(count),
        "temperature": float(temperature.removeprefix("temperature-")),
        "seed": int(seed.removeprefix("seed-")),
    }


def _request(packed: str) -> Any:
    """0.2 stored its texts in the clear. A new run has their hashes."""
    fields = json.loads(packed)
    return fields if "[hash " in packed else redacted(fields)


def _redact_request(settings: Json) -> None:
    if "request" in settings:
        settings["request"] = as_setting(_request(settings["request"]))


# Scorers


def _scorer(header: Json) -> Json:
    if "scorer_from" in header:
        return {"scorer": header["scorer"] or None}
    name, options = _split_scorer_name(header["scorer"] or "")
    if (header["name"], name) == ("builtin-ocr", "contains"):
        name = "verbatim"  # As `contains` read a text then.
    # 0.1 did not say whose the scorer was, and a program's own may bear one of our names. Only a file is sure to have
    # ours. As a pack's, any other task's is checked before it is used.
    is_ours = header["file"] or header["from_yaml"]
    return {"scorer": name, "scorer_options": options, "scorer_from": "name" if is_ours else "pack"}


def _split_scorer_name(packed: str) -> tuple[str, Json]:
    """0.1 kept a scorer's options inside its name, as in `unweighted:lm-eval:[[...], {...}]`."""
    name, _, rest = packed.partition(":")
    if name == "unweighted":
        inner, options = _split_scorer_name(rest)
        return name, {"name": inner, "options": options}
    if name == "lm-eval":
        pipelines, matching = json.loads(rest)
        return name, {"pipelines": pipelines, "matching": matching}
    return packed, {}
