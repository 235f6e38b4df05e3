"""A config value that a trainer passes must be stored, be a literal, or show in the tensors. Else the user says it.

A flag's default is no proof, since people sweep such flags.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from vlmeval.errors import some
from vlmeval.languages import tr
from vlmeval.models.clone.config_calls import ConfigCall, values_of
from vlmeval.models.clone.networks import is_inert
from vlmeval.models.clone.values import UNKNOWN, Value
from vlmeval.remedies import Remedy

_ABOUT_EXPERTS = re.compile(r"expert|moe_|router|topk")


def undetermined_keys(calls: Sequence[ConfigCall], settled: Collection[str], has_experts: bool) -> list[str]:
    """The keys that may change the forward pass, and whose values the code does not fix."""
    found = []
    for key in dict.fromkeys(key for call in calls for key in call.values):
        values = values_of(key, calls)
        is_fixed = all(_is_always(value, values[0].default) for value in values)
        if not (is_fixed or key in settled or is_inert(key) or (not has_experts and _ABOUT_EXPERTS.search(key))):
            found.append(key)
    return found


def literals(calls: Sequence[ConfigCall]) -> dict[str, Any]:
    """The values that are written into the code, and are the same however the config is made."""
    first = calls[0].values if calls else {}
    fixed = {key: value.default for key, value in first.items() if value.fixed}
    return {key: fixed[key] for key in fixed if all(_is_always(call.values.get(key), fixed[key]) for call in calls)}


def _is_always(value: Value | None, expected: Any) -> bool:
    return value is not None and value.fixed and value.default == expected


def question(calls: Sequence[ConfigCall], keys: Collection[str], unlisted: bool) -> str:
    """Ask the user for these keys, and with `unlisted` for settings that cannot be listed. Empty if there are none."""
    sentences = []
    if keys:
        sentences.append(
            tr(
                "The checkpoint does not store {keys}, and what the trainer has now is no proof. Give the values that "
                "you trained with, as --model-config KEY=VALUE.",
                keys=some(map(repr, keys), 12),
            )
        )
    if call := next((call for call in calls if unlisted and call.unlisted), None):
        sentences.append(
            tr(
                "{place} takes settings from {unlisted}, which cannot be read without running it. Give each that is "
                "not the class's default with --model-config KEY=VALUE, or save the whole config, with its "
                "hidden_size, beside the checkpoint in a .json file of the same name.",
                place=call.place,
                unlisted=call.unlisted,
            )
        )
    return tr(" ").join(sentences)


def remedies(
    calls: Sequence[ConfigCall],
    keys: Collection[str],
    known: Mapping[str, Any],
    options: Mapping[str, Any],
    when: str = "If it was trained",
) -> list[Remedy]:
    """For each way of making the config, `options` with its defaults for these keys, where they can be read.

    `known` has what the weights or the class have shown.
    """
    found: list[Remedy] = []
    for call in sorted(calls, key=lambda call: bool(call.unlisted)):
        given = {key: call.values.get(key, UNKNOWN) for key in keys}
        values = {key: known.get(key, one.default) if one.omitted else one.default for key, one in given.items()}
        if not keys and not call.unlisted:  # Any value says that there were no unlisted ones.
            values = {key: known[key] for key in [key for key in call.values if key in known][:1]}
        filled = {**options, "model_config": {**options.get("model_config", {}), **values}}
        if values and ... not in values.values() and filled not in [remedy.options for remedy in found]:
            found.append(Remedy(tr("{when!t} with the values at {place}", when=when, place=call.place), filled))
    return found
