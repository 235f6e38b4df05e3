"""The backend for a server: what it cannot do, and its answers, several at a time."""

import contextlib
import difflib
import functools
import math
import shlex
from collections.abc import Iterator, Sequence
from concurrent.futures import as_completed
from dataclasses import replace
from typing import Any

from vlmeval.errors import ItemError, VlmevalError, some
from vlmeval.invocation import again_at, again_with
from vlmeval.languages import thread_pool, tr
from vlmeval.models.backend import ModelInfo
from vlmeval.models.server import logprobs, self_checks
from vlmeval.models.server.connection import Connection, Failure, connect
from vlmeval.models.server.endpoint import MALFORMED, Endpoint, plain_text
from vlmeval.models.thinking import before_stop
from vlmeval.options import ModelOptions, refuse_idle
from vlmeval.options.scopes import Case
from vlmeval.records import Request, Response, content_hash
from vlmeval.redacting import as_setting, redacted

_CONCURRENCY = 8
_UNKNOWN_CONTEXT = 1 << 30
_FAILURES_IN_A_ROW = 4  # Then the server is asked whether it is still there.
_FIXED_FIELDS = ("model", "messages", "prompt", "stream")
_LIMIT_FIELDS = ("max_tokens", "max_completion_tokens")
_SAMPLING_FIELDS = ("temperature", "seed")
_ROOM_TO_THINK = (1024, 8192)  # Tokens beyond the limit. The smaller comes first, as a small context may refuse more.


class ServerDown(OSError):
    """It ends the run, which the same command resumes."""


class StillThinking(ItemError):
    """Such a reply says nothing of what the model knows."""


@contextlib.contextmanager
def open_server(address: str, options: ModelOptions, key_variable: str) -> Iterator["ServerBackend"]:
    refuse_idle(options, Case.SERVER)
    if options.assume not in ({}, {"sees": True}):
        raise VlmevalError("--assume cannot be applied to a server, except for sees=true. Set it there.")
    if fixed := [name for name in _FIXED_FIELDS if name in options.request]:
        raise VlmevalError("--request cannot change `{fixed}`. Leave it out.", fixed=fixed[0])
    if limits := [name for name in _LIMIT_FIELDS if name in options.request]:
        raise VlmevalError(
            "--request cannot change `{limits}`. Leave it out, and set --max-new-tokens instead.", limits=limits[0]
        )
    base, _, name = address.partition("#")
    with connect(base, key_variable, options.timeout, options.request) as connection:
        listed = _listed_names(connection, key_variable)
        endpoint = Endpoint(connection, _chosen_name(address, listed), options.request)
        if name and not listed and self_checks.takes_any_name(self_checks.shake_hands(endpoint).endpoint):
            raise VlmevalError(
                "The server lists no models, and answers to any name, so #{name} chooses none. Start it with the "
                "model that you mean; --label names a run. {remedy}",
                name=name,
                remedy=again_at(address, base),
            )
        yield ServerBackend(endpoint, options, address)


def _listed_names(connection: Connection, key_variable: str) -> dict[str, list[str]]:
    """Each model's id, and its other names. As the first request, this also finds a wrong address or key."""
    try:
        reply = connection.get("models")
    except Failure as failure:
        raise VlmevalError(
            "{address} cannot be reached ({cause}). Is it running?", address=connection.address, cause=failure.cause
        ) from failure
    if reply.status_code in (401, 403):
        raise VlmevalError(
            "{address} wants another key (status {status_code}). Set {key_variable}.",
            address=connection.address,
            status_code=reply.status_code,
            key_variable=key_variable,
        )
    try:
        # llama.cpp has aliases, and Ollama takes a name without its default tag.
        return {
            str(model["id"]): [str(model["id"]).removesuffix(":latest"), *(model.get("aliases") or ())]
            for model in reply.json()["data"]
        }
    except (ValueError, *MALFORMED):
        return {}  # MiniMind's server lists nothing.


def _chosen_name(address: str, listed: dict[str, list[str]]) -> str:
    """Many servers answer to a name that they do not have, with the model that they do."""
    base, _, name = address.partition("#")
    if not name and len(listed) > 1:
        raise VlmevalError("The server has several models: {listed}. Add #NAME to its URL.", listed=some(listed))
    if name and listed and not any(name in (own, *others) for own, others in listed.items()):
        [nearest] = difflib.get_close_matches(name, listed, n=1, cutoff=0)
        remedy = again_at(address, f"{base}#{nearest}")
        raise VlmevalError(
            "The server has no model {name}. It lists {listed}. {remedy}", name=name, listed=some(listed), remedy=remedy
        )
    return name or next(iter(listed), "default")


class ServerBackend:
    def __init__(self, endpoint: Endpoint, options: ModelOptions, address: str) -> None:
        self._endpoint = endpoint
        """`_handshake` replaces it with one that asks as the self-checks have found."""
        self._address = address
        """As the user wrote it."""
        self._concurrency = options.batch_size or _CONCURRENCY
        self._assumed = dict(options.assume)

    @functools.cached_property
    def info(self) -> ModelInfo:
        endpoint = self._handshake.endpoint
        address, name = endpoint.connection.address, endpoint.name
        settings = {"thinking": "always"} if endpoint.thinks == "always" else {}
        if fields := redacted(endpoint.user_fields):
            settings["request"] = as_setting(fields)
        return ModelInfo(
            name=name.rstrip("/").rpartition("/")[2],
            source=f"{address}#{name}",
            hashes={"address": content_hash([address, name], 16)},
            sees=not self._why_blind,
            chat=True,
            template="the server's",
            context=_UNKNOWN_CONTEXT,
            settings=settings,
            detected={"format": "OpenAI-compatible server", "served model": name},
            assumed=self._assumed,
            request=fields,
            greedy=endpoint.is_greedy,
            remote=True,
        )

    @functools.cached_property
    def _handshake(self) -> self_checks.Handshake:
        handshake = self_checks.prepare(self._endpoint)
        self._endpoint = handshake.endpoint
        return handshake

    @functools.cached_property
    def _why_blind(self) -> str:
        if self._assumed:
            return ""
        if isinstance(failure := self._handshake.outcome, Failure):
            return tr("a test request failed ({cause})", cause=failure.cause)
        return self_checks.why_blind(self._endpoint)

    @functools.cached_property
    def _why_decoding_differs(self) -> str:
        endpoint, outcome = self._handshake
        if self_checks.ignores_limit(outcome):
            return tr(
                "the server ignores the limit on a reply's tokens. Give the model's file or folder in place of its URL."
            )
        if endpoint.is_greedy and self_checks.is_penalised(endpoint):
            name = f"{endpoint.name}-greedy"
            modelfile = shlex.quote(f"FROM {endpoint.name}\\nPARAMETER repeat_penalty 1\\n")
            remedy = again_at(self._address, f"{self._address.partition('#')[0]}#{name}")
            return tr(
                "at temperature 0 the server passes over the likeliest token, as under a repetition penalty. Turn "
                "that off there. For Ollama:\n  printf {modelfile} > greedy.Modelfile\n  ollama create {name} -f "
                "greedy.Modelfile\n{remedy}",
                modelfile=modelfile,
                name=shlex.quote(name),
                remedy=remedy,
            )
        return ""

    @functools.cached_property
    def _why_not_plain(self) -> str:
        return self_checks.why_not_plain(self._endpoint)

    @functools.cached_property
    def _why_no_logprobs(self) -> str:
        return self_checks.why_no_logprobs(self._endpoint)

    def cannot(self, request: Request) -> str:
        if request.kind != "generate":
            return self._cannot_score(request)
        if request.temperature and any(name in self._endpoint.overrides for name in _SAMPLING_FIELDS):
            return tr("--request would replace each draw's temperature or seed. Use --temperature and --seed instead.")
        if request.temperature and self_checks.has_own_top_k(self._handshake):
            return tr(
                "the server samples from its likeliest few tokens alone, and no request can change that. "
                "Give the model's file or folder in place of its URL, or serve it with llama.cpp or vLLM."
            )
        reason = self._cannot_chat(request) if request.chat else self._cannot_continue(request)
        return reason or self._why_decoding_differs

    def _cannot_chat(self, request: Request) -> str:
        if isinstance(failure := self._handshake.outcome, Failure):
            return tr(
                "the server refused a test request ({cause}). --request KEY=VALUE sets a field, and --request "
                "KEY= leaves one out.",
                cause=failure.cause,
            )
        if request.pictures and self._why_blind:
            return tr(
                "{cause}. Load the model here, or if you know that it sees, pass --assume sees=true.",
                cause=self._why_blind,
            )
        if request.thinking is False and self._endpoint.thinks == "always":
            return tr("the model thinks although the server is told that it must not. Leave out --no-thinking.")
        if request.messages[-1].role == "assistant":
            return tr("a server cannot continue a reply that has been begun. Pass --no-chat.")
        return ""

    def _cannot_continue(self, request: Request) -> str:
        if request.pictures:
            return tr("a server needs --chat for pictures.")
        if request.tools or request.thinking:
            return tr("a server needs --chat for tools and for thinking.")
        if self._why_not_plain:
            return tr("{cause}. Use its chat template, or load the model here.", cause=self._why_not_plain)
        return ""

    def _cannot_score(self, request: Request) -> str:
        if request.kind == "loss":
            return tr("a loss needs the model's chat template and tokenizer. Load it here, or pass --method generate.")
        if request.kind == "rolling":
            return tr("perplexity windows need the model's tokenizer. Load the model here instead.")
        if why := self._why_no_logprobs:
            return tr(
                "it needs the log-probabilities of the prompt, which the server does not give ({why}). Use a "
                "server that honours `echo`, such as vLLM, load the model here, or choose tasks that generate.",
                why=why,
            )
        if request.pictures:
            return tr("a server gives no log-probabilities for a prompt with pictures. Use --method generate.")
        if request.chat:
            return tr("a server scores plain text only, without its chat template. Pass --no-chat.")
        if not all(plain_text(part).strip() for part in request.by_prompt()):
            return tr("a server gives no log-probability for a text's first token. Load the model here instead.")
        return ""

    def margin(self, request: Request, reply: str) -> float:
        steps = self._endpoint.steps(request) if request.kind == "generate" else []
        return logprobs.margin(steps, reply, request.stops) if steps else math.inf

    def execution(self) -> dict[str, Any]:
        batch = f"{self._concurrency} requests at once"
        return {"path": "server", "batch": batch, "greedy by": dict(self._endpoint.greedy)}

    def answer(self, requests: Sequence[Request]) -> Iterator[tuple[Request, Response]]:
        pool = thread_pool(self._concurrency)
        failures = 0
        any_answered = False
        try:
            pending = {pool.submit(self._respond, request): request for request in requests}
            for future in as_completed(pending):
                request, error = pending[future], future.exception()
                if error and not isinstance(error, ItemError):
                    raise error
                yield request, Response(_as_text(request), error=str(error)) if error else future.result()
                any_answered = any_answered or not error
                failures = failures + 1 if error else 0
                if failures == _FAILURES_IN_A_ROW:
                    failures = 0
                    if isinstance(error, StillThinking) and not any_answered:
                        raise VlmevalError(str(error))
                    if cause := self_checks.why_down(self._endpoint, request.chat):
                        raise ServerDown(
                            tr(
                                "{address} no longer answers ({cause})",
                                address=self._endpoint.connection.address,
                                cause=cause,
                            )
                        )
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _respond(self, request: Request) -> Response:
        try:
            if request.kind == "generate":
                return self._generate(request, _as_text(request))
            return self._score(request, _as_text(request))
        except MALFORMED as error:
            raise ItemError(
                "The server's reply is malformed ({kind}: {error}).", kind=type(error).__name__, error=error
            ) from error

    def _generate(self, request: Request, prompt: str) -> Response:
        """A thought that nobody asked for must not use up the answer's tokens, so it gets room of its own."""
        rooms = [0] if request.thinking else [0, *_ROOM_TO_THINK]
        if len(rooms) > 1 and request.chat and self._endpoint.thinks == "always":
            del rooms[0]
        for room in rooms:
            stops = () if room or request.chat else request.stops
            limit = request.max_new_tokens + room
            completion = self._endpoint.complete(replace(request, max_new_tokens=limit, stops=stops))
            text = before_stop(completion.text, request.stops)
            response = Response(prompt, text, cut_off=completion.reached_limit and text == completion.text)
            thinking_interfered = completion.thought and (response.cut_off or stops)
            if not thinking_interfered or (response.reply.strip() and (room or request.thinking)):
                return response
        remedy = again_with(max_new_tokens=4 * limit)
        raise StillThinking(
            "The model was still thinking after {limit:,} tokens, and gave no answer. {remedy}",
            limit=limit,
            remedy=remedy,
        )

    def _score(self, request: Request, prompt: str) -> Response:
        """By lm-eval's rule: a continuation's tokens are those beyond the count of the context's own."""
        echo = self._endpoint.echo
        tails = []
        for part in request.by_prompt():
            text = plain_text(part)
            context = len(echo(text.rstrip()))
            tails += [echo(text + continuation)[context:] for continuation in part.continuations]
        if not all(tails):
            raise ItemError("A choice merges into the prompt's last token, so the server cannot score it apart.")
        totals = tuple(sum(value for value, _ in tail) for tail in tails)
        if not all(map(math.isfinite, totals)):
            raise ItemError("The server's log-probabilities are not finite.")
        greedy = tuple(all(flag for _, flag in tail) for tail in tails)
        return Response(prompt, loglikelihoods=totals, greedy=greedy, token_counts=tuple(map(len, tails)))


def _as_text(request: Request) -> str:
    """For a chat, only for the record: the server applies its own template, which we never see."""
    if request.chat:
        return "\n".join(f"{message.role}: {message.text}" for message in request.messages)
    return plain_text(request)
