"""A model behind an OpenAI-compatible server. MODEL is its URL, with `#name` if it serves several."""

import contextlib
import email.utils
import functools
import math
import os
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any

import httpx

from vlmeval import notices
from vlmeval.data.pictures import encode
from vlmeval.errors import ItemError, VlmevalError, first_line, some
from vlmeval.models import chat_api
from vlmeval.models.backend import ModelInfo
from vlmeval.models.thinking import before_stop
from vlmeval.options import ModelOptions, flag_of
from vlmeval.records import Message, Picture, Request, Response, content_hash

ATTEMPTS = 4
BACK_OFF = 0.5  # Seconds, doubled at each attempt.
_LONGEST_WAIT = 120
_CONCURRENCY = 8
_UNKNOWN_CONTEXT = 1 << 30


@contextlib.contextmanager
def open_server(address: str, options: ModelOptions, key_variable: str) -> Iterator["ServerBackend"]:
    local = ["tokenizer", "vision_encoder", "lora", "lora_scale", "model_class", "model_config"]
    local += ["processor", "assume", "dtype", "max_length", "bos", "plain"]
    if given := [name for name in local if getattr(options, name)]:
        raise VlmevalError(f"{flag_of(given[0])} cannot be applied to a server. Set it there.")
    base, _, name = address.partition("#")
    if "@" in base.split("/")[2] or "?" in base:
        raise VlmevalError(f"The server's URL must hold no password or query. Put a key in {key_variable}.")
    key = os.environ.get(key_variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise VlmevalError(f"{key_variable} holds characters that a key cannot have.")
    base = base.rstrip("/").removesuffix("/chat/completions")
    if base.count("/") == 2:  # A host with no path.
        base += "/v1"
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    try:
        client = httpx.Client(base_url=base, headers=headers)
    except httpx.InvalidURL as error:
        raise VlmevalError(f"{base} is not a valid URL: {error}.") from error
    with client:
        client.timeout = httpx.Timeout(options.timeout)
        served = _served_name(client, name, key_variable)
        yield ServerBackend(client, served, key, options.batch_size or _CONCURRENCY)


def _served_name(client: httpx.Client, name: str, key_variable: str) -> str:
    """The model to ask for. As the first request, this also finds a wrong address or key before the run."""
    try:
        reply = client.get("models")
    except httpx.HTTPError as error:
        raise VlmevalError(f"{client.base_url} cannot be reached ({type(error).__name__}). Is it running?") from error
    if reply.status_code in (401, 403):
        raise VlmevalError(f"{client.base_url} wants another key (status {reply.status_code}). Set {key_variable}.")
    try:
        served = [str(model["id"]) for model in reply.json()["data"]]
    except (ValueError, LookupError, TypeError):
        served = []  # MiniMind's server lists nothing, and takes any name.
    if not name and len(served) > 1:
        raise VlmevalError(f"The server has several models: {some(served)}. Add #NAME to its URL.")
    return name or next(iter(served), "default")


class ServerBackend:
    def __init__(self, client: httpx.Client, name: str, key: str, concurrency: int) -> None:
        self._client = client
        self._name = name
        self._key = key
        self._concurrency = concurrency
        self._stopping = threading.Event()
        self._greedy: dict[str, float] = {"temperature": 0}
        """How this server is asked for greedy decoding. `_accepts` may find that it needs another way."""

    @functools.cached_property
    def info(self) -> ModelInfo:
        address = str(self._client.base_url).rstrip("/")
        return ModelInfo(
            name=self._name.rstrip("/").rpartition("/")[2],
            source=f"{address}#{self._name}",
            hashes={"address": content_hash([address, self._name], 16)},
            sees=self._accepts(Message("user", "What is this?", (_probe_picture(),))),
            chat=True,
            template="the server's",
            context=_UNKNOWN_CONTEXT,
            settings={},
            detected={"format": "OpenAI-compatible server", "served model": self._name},
            notices=(notices.SERVER(),),
        )

    def cannot(self, request: Request) -> str:
        if request.kind == "generate":
            return self._cannot_generate(request)
        return self._cannot_score(request)

    def _cannot_generate(self, request: Request) -> str:
        if request.pictures and not request.chat:
            return "a server needs --chat for pictures."
        if (request.tools or request.thinking) and not request.chat:
            return "a server needs --chat for tools and for thinking."
        if request.pictures and not self.info.sees:
            return "the server refused a trial picture."
        if request.chat and request.messages[-1].role == "assistant":
            return "a server cannot continue a reply that has been begun. Pass --no-chat."
        return ""

    def _cannot_score(self, request: Request) -> str:
        if request.kind == "loss":
            return "a loss needs the model's chat template and tokenizer. Load it here, or pass --method generate."
        if self._no_logprobs:
            return (
                f"it needs the log-probabilities of the prompt, which the server does not give ({self._no_logprobs}). "
                "Use a server that honours `echo`, such as vLLM, load the model here, or choose tasks that generate."
            )
        if request.kind == "rolling":
            return "perplexity windows need the model's tokenizer. Load the model here instead."
        if request.pictures:
            return "a server gives no log-probabilities for a prompt with pictures. Use --method generate."
        if request.chat:
            return "a server scores plain text only, without its chat template. Pass --no-chat."
        if not all(_joined(part).strip() for part in request.by_prompt()):
            return "a server gives no log-probability for a text's first token. Load the model here instead."
        return ""

    def execution(self) -> dict[str, Any]:
        return {"path": "server", "batch": f"{self._concurrency} requests at once", "greedy by": self._greedy}

    def answer(self, requests: Sequence[Request]) -> Iterator[tuple[Request, Response]]:
        pool = ThreadPoolExecutor(self._concurrency)
        self._stopping.clear()
        try:
            pending = {pool.submit(self._respond, request): request for request in requests}
            for future in as_completed(pending):
                yield pending[future], future.result()
        except BaseException:  # Ctrl-C must not wait for retries.
            self._stopping.set()
            raise
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _respond(self, request: Request, attempts: int = ATTEMPTS) -> Response:
        if request.chat:  # Only for the record: the server applies its own template, which we never see.
            prompt = "\n".join(f"{message.role}: {message.text}" for message in request.messages)
        else:
            prompt = _joined(request)
        try:
            if request.kind == "generate":
                return self._generate(request, prompt, attempts)
            return self._score(request, prompt)
        except ItemError as error:
            return Response(prompt, error=str(error))
        except (LookupError, TypeError, AttributeError) as error:
            return Response(prompt, error=f"The server's reply is malformed ({type(error).__name__}: {error}).")

    def _generate(self, request: Request, prompt: str, attempts: int) -> Response:
        body: dict[str, Any] = {"max_tokens": request.max_new_tokens}
        if request.temperature:
            body |= {"temperature": request.temperature, "top_p": 1, "seed": request.seed}
        else:
            body |= self._greedy
        if request.stops and not request.thinking:  # A server would also stop inside a think block.
            body["stop"] = list(request.stops[:4])  # OpenAI's API takes four.
        if request.chat:
            choice = self._post("chat/completions", body | chat_api.fields(request), attempts)["choices"][0]
            text = chat_api.reply_text(choice["message"])
        else:
            choice = self._post("completions", body | {"prompt": prompt}, attempts)["choices"][0]
            text = choice["text"]
        if not isinstance(text, str):
            raise TypeError("it has no text")
        whole = self._without_key(text)
        text = before_stop(whole, request.stops)  # Not every server honours them.
        cut_off = choice.get("finish_reason") == "length" and text == whole
        return Response(prompt, text, cut_off=cut_off)

    def _score(self, request: Request, prompt: str) -> Response:
        """By lm-eval's rule: a continuation's tokens are those beyond the count of the context's own."""
        tails = []
        for part in request.by_prompt():
            text = _joined(part)
            context = len(self._echo(text.rstrip()))
            tails += [self._echo(text + continuation)[context:] for continuation in part.continuations]
        if not all(tails):
            raise ItemError("A choice merges into the prompt's last token, so the server cannot score it apart.")
        totals = tuple(sum(value for value, _ in tail) for tail in tails)
        if not all(map(math.isfinite, totals)):
            raise ItemError("The server's log-probabilities are not finite.")
        greedy = tuple(all(flag for _, flag in tail) for tail in tails)
        return Response(prompt, loglikelihoods=totals, greedy=greedy, token_counts=tuple(map(len, tails)))

    def _echo(self, text: str, attempts: int = ATTEMPTS) -> list[tuple[float, bool]]:
        """For each token of the text, its log-probability and whether it was the likeliest. The first has none."""
        body = {"prompt": text, "echo": True, "logprobs": 1, "max_tokens": 1, "temperature": 0}
        reply = self._post("completions", body, attempts)
        choice = reply["choices"][0]
        count = reply["usage"]["prompt_tokens"]
        logprobs = choice.get("logprobs") or {}
        values = logprobs.get("token_logprobs") or []
        tops = logprobs.get("top_logprobs") or []
        too_few = len(values) < max(count, 1) or len(tops) < count
        if too_few or not choice["text"].strip().startswith(text.strip()[:1]):
            raise ItemError("it ignores `echo`")
        tokens = [(math.nan, False)]
        # Beyond `count` comes the one token that the server generated.
        for value, top in zip(values[1:count], tops[1:count], strict=True):
            tokens.append((float(value), value >= max(top.values())))
        return tokens

    @functools.cached_property
    def _no_logprobs(self) -> str:
        """Some servers ignore `echo` and still answer 200, with the new token's log-probability alone."""
        try:
            return "" if len(self._echo("One, two, three, four, five.", attempts=2)) > 3 else "it ignores `echo`"
        except ItemError as error:
            return str(error).rstrip(".")[:120]
        except (LookupError, TypeError, AttributeError):
            return "it ignores `echo`"

    def _accepts(self, message: Message) -> bool:
        """A trial, which also finds out how to ask for greedy decoding."""
        hello = Request("generate", (Message("user", "Hello"),), chat=True, max_new_tokens=1)
        if "status 500" in self._respond(hello, attempts=2).error:
            # MiniMind's server divides by the temperature. A tiny top-p leaves only the best token.
            self._greedy = {"temperature": 1, "top_p": 1e-9}
            if self._respond(hello, attempts=1).error:
                self._greedy = {"temperature": 0}
        trial = Request("generate", (message,), chat=True, max_new_tokens=1)
        return not self._respond(trial, attempts=2).error

    def _post(self, path: str, body: dict[str, Any], attempts: int) -> Any:
        """The server's JSON reply. A failure that may pass is tried again, after a longer wait each time."""
        failure = ""
        for attempt in range(attempts):
            wait = BACK_OFF * 2**attempt
            try:
                reply = self._client.post(path, json={"model": self._name, "stream": False, **body})
                if reply.is_success:
                    return reply.json()
                said = " ".join(self._without_key(reply.text).split())
                failure = f"status {reply.status_code}, {said[:200]}"
                wait = max(wait, _retry_after(reply.headers.get("Retry-After", "")))
                may_pass = reply.status_code in (408, 429) or reply.is_server_error
                if not may_pass or wait > _LONGEST_WAIT:
                    break
            except httpx.HTTPError as error:
                failure = f"{type(error).__name__}, {self._without_key(first_line(error))}"
            except ValueError:
                failure = "its reply is malformed, and not JSON"
            if attempt + 1 < attempts and self._stopping.wait(wait):
                break
        raise ItemError(f"The request to the server failed: {failure}.")

    def _without_key(self, text: str) -> str:
        # A very short key is a placeholder for a server that needs none, and may be an ordinary word.
        return text.replace(self._key, "[key]") if len(self._key) >= 8 else text


def _joined(request: Request) -> str:
    return "".join(message.text for message in request.messages)


def _retry_after(header: str) -> float:
    """The seconds to wait, from a header that gives either seconds or a date."""
    try:
        if header[:1].isdigit():
            return float(header)
        return email.utils.parsedate_to_datetime(header).timestamp() - time.time()
    except (TypeError, ValueError):
        return 0.0


def _probe_picture() -> Picture:
    from PIL import Image

    return Picture("trial", lambda: encode(Image.new("RGB", (256, 32), "white")))
