"""The smoke test: sample replies, and checks that the model's parts work. It never yields a score."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from vlmeval import notices
from vlmeval.data.pictures import BLANK, SUFFIXES
from vlmeval.errors import ItemError, VlmevalError, first_line
from vlmeval.languages import tr
from vlmeval.models.backend import Backend
from vlmeval.options import AskOptions
from vlmeval.records import Message, Picture, Progress, Request, Response
from vlmeval.runs.provenance import describe_model
from vlmeval.store.outputs import Check, Smoke, SmokeReply

_DISCLAIMER = "This is a smoke test, not a benchmark. It shows that the model runs, and gives no score."
_ABOUT_PICTURES = ("Describe this image.", "请描述这张图中的主要物体和场景。")
_CHAT = (
    "Why is the sky blue?",
    "你有什么特长？",
    "Write a Python function that adds two numbers.",
    "推荐一些中国的美食。",
)
_OPENINGS = ("The capital of France is", "世界上最高的山峰是", "Once upon a time,", "人工智能的发展")


def find_pictures(folder: Path | None) -> list[Picture]:
    if folder is None:  # In the wheel they are inside the package, and in a checkout beside it.
        package = Path(__file__).parents[1]
        folder = next(path for path in (package / "images", package.parent / "images") if path.is_dir())
    files = sorted(folder.iterdir()) if folder.is_dir() else [folder]
    files = [
        file for file in files if file.is_file() and file.suffix.lower() in SUFFIXES and not file.name.startswith(".")
    ]
    if not files:
        raise VlmevalError(
            "There are no pictures ({suffixes}, ...) in {folder}. Check --images.",
            suffixes=", ".join(SUFFIXES[:4]),
            folder=folder,
        )
    return [Picture(file.name, file.read_bytes) for file in files]


def smoke(
    backend: Backend, pictures: Sequence[Picture], prompt: str | None, options: AskOptions, progress: Progress
) -> Smoke:
    chat = backend.info.chat if options.chat is None else options.chat
    prompts = (prompt,) if prompt else _usual_prompts(bool(pictures), chat)
    views: list[tuple[Picture, ...]] = [(picture,) for picture in pictures] or [()]
    requests = [
        Request("generate", (Message("user", prompt, shown),), chat, max_new_tokens=options.max_new_tokens or 96)
        for shown in views
        for prompt in prompts
    ]
    if reason := backend.cannot(requests[0]):
        raise VlmevalError("The smoke test cannot run: {reason}", reason=reason)
    answers: dict[int, Response] = {}
    progress(tr("smoke test"), 0, len(requests))
    for request, response in backend.answer(requests):
        answers[id(request)] = response
        progress(tr("smoke test"), len(answers), len(requests))
    pairs = [(request, answers[id(request)]) for request in requests]
    replies = [
        SmokeReply(
            picture="".join(picture.name for picture in request.pictures),
            prompt=request.messages[0].text,
            reply=response.text,
            cut_off=response.cut_off,
            error=response.error,
        )
        for request, response in pairs
    ]
    checks = list(_checks(backend, pairs))
    return Smoke(notice=_DISCLAIMER, model=describe_model(backend.info), chat=chat, checks=checks, replies=replies)


def _usual_prompts(with_pictures: bool, chat: bool) -> tuple[str, ...]:
    if with_pictures:
        return _ABOUT_PICTURES
    return _CHAT if chat else _OPENINGS


def _checks(backend: Backend, pairs: list[tuple[Request, Response]]) -> Iterator[Check]:
    answered = [(request, response) for request, response in pairs if not response.error]
    request, response = (answered or pairs)[-1]
    errors = [failed.error for _, failed in pairs if failed.error]
    if not backend.info.remote:  # A server shows only its replies.
        if request.pictures:
            yield from _picture_checks(backend, request)
        yield _finite_logits([response for _, response in pairs])
    reason = errors[0] if errors else notices.ALL_ANSWERED(count=len(pairs))
    yield Check("Every prompt is answered", not errors, reason)
    yield _input_matters(backend, request, response)
    yield _repeats(backend, request, response)


def _finite_logits(responses: Sequence[Response]) -> Check:
    name = "Logits are finite"
    if errors := [response.error for response in responses if response.not_finite]:
        return Check(name, False, errors[0])
    if all(response.error for response in responses):
        return Check(name, False, "No prompt could be run.")
    return Check(name, True, "At every step of every reply.")


def _repeats(backend: Backend, request: Request, response: Response) -> Check:
    name = "A repeat gives the same reply"
    again = _ask(backend, request)
    if again.error or again.text != response.text:
        return Check(name, False, again.error or notices.OTHER_REPLY(reply=again.text))
    return Check(name, True, "Word for word.")


def _picture_checks(backend: Any, request: Request) -> Iterator[Check]:
    from vlmeval.models.local.vision_checks import check_vision

    loaded = "Encoder and projector are loaded"
    matching = "Placeholders match features"
    try:
        seen = check_vision(backend.prompter, request)
    except (ItemError, ValueError, RuntimeError) as error:
        yield from (Check(name, False, f"{first_line(error)}.") for name in (loaded, matching))
        return
    if not seen.finite:
        yield Check(loaded, False, "The picture's features are not finite.")
    elif not seen.spread > 0:
        yield Check(loaded, False, "The picture's features are all alike.")
    else:
        yield Check(loaded, True, "Every tensor was found, and a picture gives finite, varied features.")
    counted = notices.PLACEHOLDERS(places=seen.placeholders, features=seen.features)
    yield Check(matching, seen.placeholders == seen.features > 0, counted)


def _input_matters(backend: Backend, request: Request, response: Response) -> Check:
    message = request.messages[0]
    if message.pictures:
        name = "The picture changes the output"
        changed = "a blank picture"
        other = replace(message, pictures=(BLANK,))
    else:
        name = "The prompt changes the output"
        changed = "another prompt"
        other = replace(message, text="Seven green stones")
    # Likelihoods show an effect that is too small to change a greedy reply.
    scoring = replace(request, kind="loglikelihood", continuations=("This is a test.",), max_new_tokens=0)
    if backend.cannot(scoring):
        second = _ask(backend, replace(request, messages=(other,)))
        differs = not second.error and not response.error and second.text != response.text
        reason = notices.REPLY_CHANGES(evidence=changed, outcome="changes" if differs else "is the same")
        return Check(name, differs, second.error or reason)
    first = _ask(backend, scoring)
    second = _ask(backend, replace(scoring, messages=(other,)))
    if first.error or second.error:
        return Check(name, False, first.error or second.error)
    moved = abs(first.loglikelihoods[0] - second.loglikelihoods[0])
    return Check(name, moved > 1e-3, notices.LIKELIHOOD_MOVES(evidence=changed, moved=moved))


def _ask(backend: Backend, request: Request) -> Response:
    return list(backend.answer([request]))[-1][1]
