"""The backend for a server: what it cannot do, and its answers, several at a time."""

import contextlib
import functools
import json
import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any

from vlmeval import notices
from vlmeval.errors import ItemError, VlmevalError, some
from vlmeval.models.backend import ModelInfo
from vlmeval.models.server import trials
from vlmeval.models.server.connection import Connection, Failure, connect
from vlmeval.models.server.endpoint import MALFORMED, Endpoint, plain_text
from vlmeval.models.thinking import before_stop
from vlmeval.options import ModelOptions, flag_of
from vlmeval.records import Request, Response, content_hash

_CONCURRENCY = 8
_UNKNOWN_CONTEXT = 1 << 30
_FAILURES_IN_A_ROW = 4  # Then the server is asked whether it is still there.
_LOCAL_OPTIONS = ["tokenizer", "vision_encoder", "lora", "lora_scale", "model_class", "model_config", "processor"]
_LOCAL_OPTIONS += ["dtype", "max_length", "bos", "plain"]
_FIXED_FIELDS = ("model", "messages", "prompt", "stream")
_DECODING_FIELDS = ("temperature", "top_p", "max_tokens", "max_completion_tokens", "stop", "seed")


class ServerDown(OSError):
    """It ends the run, which the same command resumes."""


@contextlib.contextmanager
def open_server(address: str, options: ModelOptions, key_variable: str) -> Iterator["ServerBackend"]:
    if given := [name for name in _LOCAL_OPTIONS if getattr(options, name)]:
        raise VlmevalError(f"{flag_of(given[0])} cannot be applied to a server. Set it there.")
    if options.assume not in ({}, {"sees": True}):
        raise VlmevalError("--assume cannot be applied to a server, except for sees=true. Set it there.")
    if fixed := [name for name in _FIXED_FIELDS if name in options.request]:
        raise VlmevalError(f"--request cannot change `{fixed[0]}`. Leave it out.")
    base, _, name = address.partition("#")
    with connect(base, key_variable, options.timeout) as connection:
        served = _served_name(connection, name, key_variable)
        yield ServerBackend(Endpoint(connection, served, options.request), options)


def _served_name(connection: Connection, name: str, key_variable: str) -> str:
    """The model to ask for. As the first request, this also finds a wrong address or key before the run."""
    try:
        reply = connection.send("models")
    except Failure as failure:
        raise VlmevalError(f"{connection.address} cannot be reached ({failure.cause}). Is it running?") from failure
    if reply.status_code in (401, 403):
        raise VlmevalError(f"{connection.address} wants another key (status {reply.status_code}). Set {key_variable}.")
    try:
        served = [str(model["id"]) for model in reply.json()["data"]]
    except (ValueError, *MALFORMED):
        served = []  # MiniMind's server lists nothing, and takes any name.
    if not name and len(served) > 1:
        raise VlmevalError(f"The server has several models: {some(served)}. Add #NAME to its URL.")
    return name or next(iter(served), "default")


class ServerBackend:
    def __init__(self, endpoint: Endpoint, options: ModelOptions) -> None:
        self._endpoint = endpoint
        """`_greeting` may replace it with one that asks in another way."""
        self._concurrency = options.batch_size or _CONCURRENCY
        self._assumed = dict(options.assume)

    @functools.cached_property
    def info(self) -> ModelInfo:
        address, name, changes = self._endpoint.connection.address, self._endpoint.name, self._endpoint.changes
        found = [notices.SERVER()]
        if trials.ignores_limit(self._greeting):
            found.append(notices.LIMIT_IGNORED())
        if replaced := [field for field in _DECODING_FIELDS if field in changes]:
            found.append(notices.DECODING_CHANGED(fields=", ".join(replaced)))
        written = json.dumps(dict(changes), ensure_ascii=False, sort_keys=True, separators=(",", ":"))
        return ModelInfo(
            name=name.rstrip("/").rpartition("/")[2],
            source=f"{address}#{name}",
            hashes={"address": content_hash([address, name], 16)},
            sees=not self._why_blind,
            chat=True,
            template="the server's",
            context=_UNKNOWN_CONTEXT,
            settings={"request": written} if changes else {},
            detected={"format": "OpenAI-compatible server", "served model": name},
            assumed=self._assumed,
            notices=tuple(found),
        )

    @functools.cached_property
    def _greeting(self) -> trials.Greeting:
        greeting = trials.greet(self._endpoint)
        self._endpoint = greeting.endpoint
        return greeting

    @functools.cached_property
    def _why_blind(self) -> str:
        if self._assumed:
            return ""
        if isinstance(failure := self._greeting.outcome, Failure):
            return f"a trial request failed ({failure.cause})"
        return trials.why_blind(self._endpoint)

    @functools.cached_property
    def _why_not_plain(self) -> str:
        return trials.why_not_plain(self._endpoint)

    @functools.cached_property
    def _why_no_logprobs(self) -> str:
        return trials.why_no_logprobs(self._endpoint)

    def cannot(self, request: Request) -> str:
        if request.kind != "generate":
            return self._cannot_score(request)
        return self._cannot_chat(request) if request.chat else self._cannot_continue(request)

    def _cannot_chat(self, request: Request) -> str:
        if isinstance(failure := self._greeting.outcome, Failure) and not failure.may_pass:
            return (
                f"the server refused a trial request ({failure.cause}). "
                "--request KEY=VALUE sets a field, and --request KEY= leaves one out."
            )
        if request.pictures and self._why_blind:
            if isinstance(self._greeting.outcome, Failure):
                return f"{self._why_blind}. If the server is still starting, wait and run the command again."
            return f"{self._why_blind}. Load the model here, or if you know that it sees, pass --assume sees=true."
        if request.messages[-1].role == "assistant":
            return "a server cannot continue a reply that has been begun. Pass --no-chat."
        return ""

    def _cannot_continue(self, request: Request) -> str:
        if request.pictures:
            return "a server needs --chat for pictures."
        if request.tools or request.thinking:
            return "a server needs --chat for tools and for thinking."
        if self._why_not_plain:
            return f"{self._why_not_plain}. Use its chat template, or load the model here."
        return ""

    def _cannot_score(self, request: Request) -> str:
        if request.kind == "loss":
            return "a loss needs the model's chat template and tokenizer. Load it here, or pass --method generate."
        if request.kind == "rolling":
            return "perplexity windows need the model's tokenizer. Load the model here instead."
        if why := self._why_no_logprobs:
            return (
                f"it needs the log-probabilities of the prompt, which the server does not give ({why}). "
                "Use a server that honours `echo`, such as vLLM, load the model here, or choose tasks that generate."
            )
        if request.pictures:
            return "a server gives no log-probabilities for a prompt with pictures. Use --method generate."
        if request.chat:
            return "a server scores plain text only, without its chat template. Pass --no-chat."
        if not all(plain_text(part).strip() for part in request.by_prompt()):
            return "a server gives no log-probability for a text's first token. Load the model here instead."
        return ""

    def execution(self) -> dict[str, Any]:
        batch = f"{self._concurrency} requests at once"
        return {"path": "server", "batch": batch, "greedy by": dict(self._endpoint.greedy)}

    def answer(self, requests: Sequence[Request]) -> Iterator[tuple[Request, Response]]:
        stopping = self._endpoint.connection.stopping
        pool = ThreadPoolExecutor(self._concurrency)
        stopping.clear()
        failures = 0
        try:
            pending = {pool.submit(self._respond, request): request for request in requests}
            for future in as_completed(pending):
                request, response = pending[future], future.result()
                yield request, response
                failures = failures + 1 if response.error else 0
                if failures == _FAILURES_IN_A_ROW:
                    failures = 0
                    if cause := trials.why_down(self._endpoint, request.chat):
                        raise ServerDown(f"{self._endpoint.connection.address} no longer answers ({cause})")
        except BaseException:  # Ctrl-C must not wait for retries.
            stopping.set()
            raise
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _respond(self, request: Request) -> Response:
        if request.chat:  # Only for the record: the server applies its own template, which we never see.
            prompt = "\n".join(f"{message.role}: {message.text}" for message in request.messages)
        else:
            prompt = plain_text(request)
        try:
            if request.kind == "generate":
                return self._generate(request, prompt)
            return self._score(request, prompt)
        except ItemError as error:
            return Response(prompt, error=str(error))
        except MALFORMED as error:
            return Response(prompt, error=f"The server's reply is malformed ({type(error).__name__}: {error}).")

    def _generate(self, request: Request, prompt: str) -> Response:
        completion = self._endpoint.complete(request)
        text = before_stop(completion.text, request.stops)  # Not every server honours them.
        return Response(prompt, text, cut_off=completion.reached_limit and text == completion.text)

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
