"""Check a faster path against the reference on the model itself, as transformers and live models may change."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from PIL import Image

from vlmeval import notices
from vlmeval.data.pictures import encode
from vlmeval.errors import first_line
from vlmeval.models.loaded import LoadedModel
from vlmeval.models.local.kv_reuse import KvReusePath
from vlmeval.models.local.prefix_tree import PrefixTreePath
from vlmeval.models.local.preparing import Preparer
from vlmeval.models.local.prompts import Prompter
from vlmeval.models.local.reference import ReferencePath
from vlmeval.models.local.work import Reply, Span, Work
from vlmeval.notices import Notice
from vlmeval.records import Message, Picture, Request

_WORDS = "A small dog ran over the old bridge, and two boys in red coats came after it at last."
_PACK = 12  # The prefix tree takes two packs, and KV reuse one.
_PICTURE = Picture("self-check", lambda: encode(Image.radial_gradient("L").resize((168, 112))))


def fault(kind: type[PrefixTreePath] | type[KvReusePath], prompter: Prompter, with_picture: bool) -> str | Notice:
    """What went wrong in scoring or in decoding, or an empty string."""
    model = prompter.model
    try:
        path = kind(model, _PACK)
        agree = all(_agrees(path, model, work) for work in _works(prompter, with_picture))
    except Exception as error:
        return notices.SELF_CHECK_FAILED(error=first_line(error))
    return "" if agree else "the self-check disagreed with the reference path"


def _works(prompter: Prompter, with_picture: bool) -> list[Work]:
    """Each has two spans, which fork before what is scored."""
    words = tuple(prompter.model.tokenizer.encode(_WORDS, add_special_tokens=False))
    beginnings = [Work(Request("generate", ()), "", (Span(words[:4]),))]
    if with_picture:  # It goes before the text alone, to show if the model keeps something of it.
        request = Request("generate", (Message("user", "What?", (_PICTURE,)),), prompter.model.info.chat)
        beginnings.insert(0, Preparer(prompter, vision_tower=None, sharing=True)(request))
    works = []
    for work in beginnings:
        [start] = work.spans
        spans = tuple(Span(start.ids + ending, 3, start.inputs) for ending in (words[4:11], words[11:16]))
        works.append(replace(work, spans=spans))
    return works


def _agrees(path: PrefixTreePath | KvReusePath, model: LoadedModel, work: Work) -> bool:
    """By the last span, which is the one that could see another. A whole pass on a picture is too slow to make two."""
    [[(expected, _)]] = ReferencePath(model).score([replace(work, spans=work.spans[-1:])])
    scored, _ = path.score([work])[0][-1]
    tolerance = 1e-4 if model.network.dtype.itemsize >= 4 else 2e-2
    allowed = tolerance * max(abs(sum(expected)), 1)
    errors = np.array([scored, _decoded(path, model, work)]) - expected
    # Each token is held to it too, as errors may cancel in a sum.
    return bool(np.all(abs(errors) <= allowed) and np.all(abs(errors.sum(1)) <= allowed))


def _decoded(path: PrefixTreePath | KvReusePath, model: LoadedModel, work: Work) -> list[float]:
    """The last span's log-probabilities again, from a generation in which each reply must write its span's end."""
    targets = {}
    for span in work.spans:
        request = replace(work.request, max_new_tokens=span.scored)
        prompt = Span(span.ids[: -span.scored], inputs=span.inputs)
        reply = Reply(Work(request, "", (prompt,)), replace(model, stop_ids=frozenset()), "")
        targets[reply] = span.ids[-span.scored :]
    logprobs: dict[Reply, list[float]] = {reply: [] for reply in targets}

    def force(replies: Sequence[Reply], logits: torch.Tensor) -> None:
        for reply, row in zip(replies, logits.log_softmax(1), strict=True):
            token = targets[reply][len(reply.ids)]
            logprobs[reply].append(float(row[token]))
            reply.add(token)

    path.generate(list(targets), force)
    return list(logprobs.values())[-1]
