import asyncio
import base64
import io
import itertools
import json
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from unittest import mock

import httpx
import pytest
from PIL import Image

import vlmeval
from vlmeval import Sample, Task, scorer
from vlmeval.models.server import connection
from vlmeval.models.server.backend import open_server

import making
from harness import ask, generate, picture, rank
from serving import chat_server, completion, free_port, minimind_server, printed_command, server


def questions(*texts):
    return making.jsonl(Path("q.jsonl"), [{"id": text, "question": text, "answer": "fine"} for text in texts])


def test_failures_are_retried_within_limits_and_never_become_replies(cli):
    asked, hang = Counter(), threading.Event()

    def reply(text, body):
        asked[text] += 1
        if text == "slow":
            hang.wait(5)
        always = {
            "500": (500, b"oops"),
            "400": (400, b"bad"),
            "html": (200, b"<html>"),
            "shape": (200, {"choices": []}),
            "null": completion(None),
        }
        return (429, b"wait") if text == "429" and asked[text] < 3 else always.get(text, "fine")

    with chat_server(reply) as url:
        outcome = cli(
            "run",
            url,
            questions("429", "500", "400", "html", "shape", "null", "slow"),
            "--out",
            "run",
            "--timeout",
            0.5,
        )
        hang.set()
    lines = {line["id"]: line for line in making.read_jsonl("run/samples/q.jsonl")}
    assert outcome.status == 1 and [name for name, line in lines.items() if line["status"] != "error"] == ["429"]
    assert [asked[name] for name in ("429", "500", "400", "html", "slow")] == [3, 4, 1, 4, 4]
    assert "--timeout of 0.5 seconds" in lines["slow"]["error"] and "malformed" in lines["html"]["error"]


@pytest.mark.parametrize(
    ("reply", "expected", "said"),
    [
        ((408, b""), [0.5, 1, 2], "408"),
        ((529, b""), [0.5, 1, 2], "529"),
        ((200, b'data: {"error": "out of memory"}\n\n'), [0.5, 1, 2], "out of memory"),
        ((429, b"", {"Retry-After": "120"}), [120] * 3, "429"),
        ((429, b"", {"Retry-After": "121"}), [], "121 seconds"),
        ((404, b"", {"Retry-After": "7"}), [], "404"),
    ],
)
def test_the_waits_between_attempts(monkeypatch, reply, expected, said):
    sleep = mock.AsyncMock()
    monkeypatch.setattr(connection, "BACK_OFF", 0.5)
    monkeypatch.setattr("httpx_retries.retry.asyncio", mock.Mock(sleep=sleep))
    with (
        server(lambda *_: reply) as url,
        connection.connect(url, "NO_KEY", 60, {}) as connected,
        pytest.raises(connection.Failure, match=said),
    ):
        connected.post("completions", {})
    assert [call.args[0] for call in sleep.call_args_list] == expected


def test_closing_does_not_wait_for_a_retry(monkeypatch):
    waiting, woke = threading.Event(), []

    async def sleep(seconds):
        waiting.set()
        woke.append(await asyncio.sleep(seconds))

    monkeypatch.setattr("httpx_retries.retry.asyncio", mock.Mock(sleep=sleep))
    with (
        server(lambda *_: (429, b"", {"Retry-After": "30"})) as url,
        ThreadPoolExecutor() as pool,
        connection.connect(url, "NO_KEY", 60, {}) as connected,
    ):
        pool.submit(connected.post, "completions", {})
        assert waiting.wait(60)
    assert not woke


def test_concurrency_is_bounded():
    active, most, together = [], [], threading.Barrier(3, timeout=20)

    def reply(text, _):
        active.append(text)
        most.append(len(active))
        together.wait()
        active.remove(text)
        return text

    with chat_server(reply) as url:
        answers = ask(url, *(generate(str(number), chat=True) for number in range(12)), batch_size=3)
    assert max(most) == 3 and [answer.text for answer in answers] == list(map(str, range(12)))


def test_the_key_is_sent_and_appears_nowhere(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("VLMEVAL_API_KEY", "sk-very-secret")
    with chat_server(
        lambda text, body: (400, body["authorization"].encode()) if text == "bad" else body["authorization"]
    ) as url:
        outcome = cli("run", url, questions("bad", "good"), "--out", "run")
    written = "".join(file.read_text(encoding="utf-8") for file in (tmp_path / "run").rglob("*") if file.is_file())
    assert "Bearer [key]" in written and "very-secret" not in written + outcome.said


def test_pictures_and_greedy_decoding_are_in_the_request():
    bodies = []
    with chat_server(lambda _, body: bodies.append(body) or "red. STOP more") as url:
        [answer] = ask(url, generate("Is <image> red?", 9, (picture("red"),), chat=True, stops=("STOP",)))
    before, image, after = bodies[0]["messages"][0]["content"]
    assert (before["text"], after["text"], answer.text) == ("Is ", " red?", "red. ")
    assert Image.open(io.BytesIO(base64.b64decode(image["image_url"]["url"].split(",")[1]))).getpixel((39, 29)) == (
        255,
        0,
        0,
    )
    assert bodies[0].items() >= {"temperature": 0, "max_tokens": 9, "stream": False, "model": "mock"}.items()


def test_a_server_that_divides_by_the_temperature_is_asked_with_a_tiny_top_p(cli):
    with chat_server(
        lambda _, body: (500, b"inf") if body["temperature"] == 0 else "fine" * (body["top_p"] < 1e-6)
    ) as url:
        assert vlmeval.evaluate(url, questions("a")).flat()["q/exact_match"] == 1


def echoing(text, body):
    """vLLM's shape: a token for each character, and then the generated one."""
    if not body.get("echo"):
        return "x"
    values = [None, *(-ord(character) / 100 for character in text[1:]), -50.0]
    logprobs = {"token_logprobs": values, "top_logprobs": [value and {"a": -0.97} for value in values]}
    return 200, {"choices": [{"text": text + "!", "logprobs": logprobs}], "usage": {"prompt_tokens": len(text)}}


def test_prompt_log_probabilities():
    with chat_server(echoing) as url:
        [answer] = ask(url, rank("Pick: ", "a", "zz"))
    assert answer.loglikelihoods == pytest.approx((-0.32 - 0.97, -0.32 - 2.44)) and answer.greedy == (True, False)


def test_a_given_text_is_read_and_not_scored():
    with chat_server(echoing) as url:
        [answer] = ask(url, replace(rank("The ", " z", " z"), given=("cat", "horse")))
    assert answer.loglikelihoods == pytest.approx((-0.32 - 1.22,) * 2) and answer.token_counts == (2, 2)


def test_a_text_with_no_prompt_is_refused_as_its_first_token_has_no_probability():
    with chat_server(echoing) as url, open_server(url, vlmeval.settings.Settings(), "NO_KEY") as backend:
        assert "first token" in backend.cannot(rank("", " Who ran?"))


def test_likelihood_is_refused_where_echo_is_ignored(cli, tmp_path):
    deaf = (
        200,
        {
            "choices": [{"text": "!", "logprobs": {"token_logprobs": [-1], "top_logprobs": [{}]}}],
            "usage": {"prompt_tokens": 9},
        },
    )
    with chat_server(lambda _, body: deaf if body.get("echo") else "x") as url:
        outcome = cli("run", url, making.choice_questions(tmp_path), "--no-chat")
    assert outcome.status == 2 and "ignores `echo`" in outcome.said and not (tmp_path / "runs").exists()
    with chat_server(echoing) as url:
        assert "--no-chat" in cli("run", url, "choices.jsonl").said
        assert cli("run", url, "choices.jsonl", "--no-chat").status == 0


def answering(reply):
    """A server with no list of models. `reply(content, body)` gets the last message's content as it was sent."""

    def respond(path, body, headers):
        if not path.endswith("/chat/completions"):
            return 404, {"detail": "Not Found"}
        return reply(json.loads(body)["messages"][-1]["content"], json.loads(body))

    return server(respond)


def colour_of(content):
    png = base64.b64decode(content[0]["image_url"]["url"].split(",")[1])
    return "red" if Image.open(io.BytesIO(png)).getpixel((0, 0))[0] > 100 else "blue"


DRAWS = itertools.count()
WITH_A_PICTURE = {
    "blanks the message, as MiniMind's does": (False, lambda content: completion("Hello!")),
    "drops the picture": (False, lambda content: completion("Red.", prompt_tokens=9)),
    "leaves a placeholder": (False, lambda content: completion("I can't", prompt_tokens=13)),
    "drops it, and samples": (False, lambda content: completion(str(next(DRAWS)))),
    "reads it as text": (False, lambda content: completion(str(len(str(content))), prompt_tokens=len(str(content)))),
    "refuses it": (False, lambda content: (400, b"not a multimodal model")),
    "counts its tokens": (True, lambda content: completion("A cat.", prompt_tokens=73)),
    "counts nothing": (True, lambda content: completion(colour_of(content)[::-1])),
    "counts only text, and samples": (
        True,
        lambda content: completion(f"{colour_of(content)} {next(DRAWS)}", prompt_tokens=9),
    ),
}


@pytest.mark.parametrize("kind", WITH_A_PICTURE)
def test_a_picture_must_be_shown_to_arrive(cli, tmp_path, kind):
    sees, reply = WITH_A_PICTURE[kind]
    file = making.picture_questions(tmp_path / "data", 1)
    with answering(lambda c, _: reply(c) if isinstance(c, list) else completion("Hi", prompt_tokens=9)) as url:
        outcome = cli("run", url, file)
        assert (outcome.status, "test picture" in outcome.said) == ((0, False) if sees else (2, True))
        assert cli("run", url, file, "--assume", "sees=true").status == (kind == "refuses it")


@pytest.mark.parametrize(
    ("reply", "ignored"),
    [
        (completion("Hello! How can I help you today?"), True),
        (completion("你好！有什么可以帮你？"), True),
        (completion("Hi there", completion_tokens=3), True),
        (completion("Hello"), False),
        (completion("----------------"), False),
        (completion("中华人民共和国", completion_tokens=1), False),
    ],
)
def test_a_server_that_ignores_the_limit_is_refused(cli, reply, ignored):
    with answering(lambda *_: reply) as url:
        outcome = cli("run", url, questions("a"))
    assert (outcome.status, "ignores the limit" in outcome.said) == ((2, True) if ignored else (0, False))


def test_miniminds_server_is_held_to_the_limit_and_its_cut_replies_are_known():
    with minimind_server(
        lambda text: {"long": "one two three four", "exact": "alpha beta gamma"}.get(text, "ok")
    ) as url:
        vlmeval.evaluate(url, questions("long", "exact", "short"), max_new_tokens=3, out="run")
    lines = making.read_jsonl("run/samples/q.jsonl")
    assert [(line["response"], line.get("cut_off", False)) for line in lines] == [
        ("one two three", True),
        ("alpha beta gamma", False),
        ("ok", False),
    ]


def test_a_stray_draw_under_a_tiny_top_p_is_not_taken():
    replies = iter(["://ink", "fine", "fine", "fine"])
    with minimind_server(lambda text: next(replies) if text == "a" else "ok") as url:
        assert vlmeval.evaluate(url, questions("a")).flat()["q/exact_match"] == 1


def test_a_streamed_tool_call_is_read_once():
    call = '<tool_call>\n{"name": "add", "arguments": {"x": 1}}\n</tool_call>'
    with minimind_server(lambda text: call if text == "Add" else "ok") as url:
        vlmeval.evaluate(url, questions("Add"), out="run")
    assert making.read_jsonl("run/samples/q.jsonl")[0]["response"] == call


def test_a_server_that_is_starting_is_not_taken_to_be_blind(cli, tmp_path):
    with server(lambda *_: (503, b"loading")) as url:
        said = cli("run", url, making.picture_questions(tmp_path / "data", 1)).said
        assert "still starting" in said and "--assume" not in said
        assert f"write {url}" in cli("run", url.removeprefix("http://"), questions("a")).said


def test_a_server_cannot_take_the_whole_suite(cli):
    with chat_server(lambda *_: "fine") as url:
        assert "Name builtin-vision" in cli("run", url).said


# Names


def test_a_name_that_is_not_listed_is_refused(cli):
    with chat_server(lambda *_: "fine", "qwen3:latest") as url:
        refused = cli("run", f"{url}#qwen2", questions("a"))
        assert refused.status == 2 and "no model qwen2" in refused.said and not Path("runs").exists()
        assert cli(*printed_command(refused)).status == 0
        assert cli("run", f"{url}#qwen3", "q.jsonl").status == 0


def test_where_nothing_is_listed_a_name_must_choose_a_model(cli):
    with minimind_server(lambda _: "fine") as url:
        refused = cli("run", f"{url}#dpo", questions("a"))
        assert refused.status == 2 and "answers to any name" in refused.said
        assert cli(*printed_command(refused)).status == 0
    with answering(lambda _, body: completion("fine") if body["model"] == "mine" else (404, b"")) as url:
        assert cli("run", f"{url}#mine", "q.jsonl").status == 0


# Thinking


def thinker(obeys, thought=100, shown="apart", about=""):
    """It thinks a word for each token, and then says `fine`. `obeys(body)` says whether thinking is turned off."""

    def reply(text, body):
        thinks = about in text and not obeys(body)
        tokens = [*(["<think>", "\n", *["hm "] * thought, "</think>", "\n\n"] if thinks else []), "fine"]
        said = "".join(tokens[: body["max_tokens"]])
        finish = "length" if len(tokens) > body["max_tokens"] else "stop"
        for stop in body.get("stop", ()):
            if stop in said:
                said, finish = said.partition(stop)[0], "stop"
        message = {"content": said.removeprefix("<think>") if shown == "opened by the prompt" else said}
        usage = {"completion_tokens": min(len(tokens), body["max_tokens"])}
        if thinks and shown in ("apart", "counted"):
            reasoning, _, content = said.removeprefix("<think>").partition("</think>")
            message = {"content": content.strip(), "reasoning": reasoning.strip() if shown == "apart" else None}
            usage["completion_tokens_details"] = {"reasoning_tokens": thought * (shown == "counted")}
        return 200, {"choices": [{"message": message, "text": said, "finish_reason": finish}], "usage": usage}

    return chat_server(reply)


SWITCHES = {
    "Ollama": lambda body: body.get("reasoning_effort") == "none",
    "vLLM": lambda body: body.get("chat_template_kwargs") == {"enable_thinking": False},
    "none": lambda _: False,
}
ONE_LINE = Task("line", "", (), lambda: [Sample("0", "Well?", ("fine",))], scorer("exact_match"), stops=("\n",))


@pytest.mark.parametrize("shown", ["apart", "counted", "in the text", "opened by the prompt"])
@pytest.mark.parametrize("switch", SWITCHES)
def test_a_model_that_thinks_gives_its_answer(switch, shown):
    with thinker(SWITCHES[switch], shown=shown) as url:
        entry = vlmeval.evaluate(url, ONE_LINE, out="run").tasks["line"]
    assert entry["metrics"]["exact_match"]["value"] == 1
    assert entry["settings"].get("thinking") == ("always" if switch == "none" else None)
    assert "hm" not in making.read_jsonl("run/samples/line.jsonl")[0]["response"] or switch == "none"


@pytest.mark.parametrize("chat", [True, False])
def test_so_does_one_that_thinks_long_and_only_about_some_questions(chat):
    with thinker(SWITCHES["none"], thought=3000, shown="in the text", about="Well") as url:
        assert vlmeval.evaluate(url, ONE_LINE, chat=chat).flat()["line/exact_match"] == 1


def test_a_judge_that_thinks_gives_its_verdict(cli):
    def judging(_, body):
        return "<think>" + "hm " * 200 + "</think>9" if body["max_tokens"] > 200 else completion("<think>", "length")

    with chat_server(lambda *_: "fine") as url, chat_server(judging) as judge:
        assert vlmeval.evaluate(url, questions("a"), metric="judge", judge=judge).flat()["q/judge_score"] == 9


def test_a_model_that_does_not_think_is_sent_no_switch():
    bodies = []
    with chat_server(lambda _, body: bodies.append(body) or "fine") as url:
        vlmeval.evaluate(url, questions("a"))
    assert not bodies[-1].keys() & {"reasoning_effort", "chat_template_kwargs"}


@pytest.mark.parametrize("tag", ["<think>", "</think>"])
def test_a_tag_in_an_untrained_models_babble_is_no_thought(tag):
    with minimind_server(lambda _: f"la {tag} " + "la " * 10_000) as url:
        vlmeval.evaluate(url, questions("a"), max_new_tokens=3, out="run")
    assert making.read_jsonl("run/samples/q.jsonl")[0]["response"] == f"la {tag} la"


def test_thinking_that_cannot_be_turned_off_is_not_called_off(cli):
    with thinker(SWITCHES["none"]) as url:
        refused = cli("run", url, questions("a"), "--no-thinking")
    assert refused.status == 2 and "Leave out --no-thinking" in refused.said


@pytest.mark.parametrize(("thought", "options"), [(2000, ["--thinking"]), (9000, [])])
def test_replies_that_are_all_thought_stop_the_run(cli, thought, options):
    with thinker(SWITCHES["none"], thought, about="Why") as url:
        stopped = cli("run", url, questions(*(f"Why {n}" for n in range(50))), *options, "--out", "run")
        assert stopped.status == 2 and "still thinking" in stopped.said and "%" not in stopped.said
        assert cli(*printed_command(stopped)).status == 0
    assert making.read_json("run/results.json")["tasks"]["q"]["metrics"]["exact_match"]["value"] == 1


# Decoding


@pytest.mark.parametrize("chat", [True, False])
def test_the_models_own_penalty_is_turned_off_and_unknown_fields_are_left_out(chat):
    known = {"model", "stream", "messages", "prompt", "max_tokens", "temperature", "stop", "repetition_penalty"}

    def reply(_, body):
        if body.keys() - known - {"authorization"} or ("messages" in body) != chat:
            return 400, b"Unrecognized request argument"
        return "fine" if body.get("repetition_penalty", 1.1) == 1 else "good"

    with chat_server(reply) as url:
        assert vlmeval.evaluate(url, questions("a"), chat=chat).flat()["q/exact_match"] == 1


def test_a_penalty_that_no_field_turns_off_is_refused(cli):
    def respond(path, body, _):
        if path.endswith("/models"):
            return 200, {"data": [{"id": "smol:latest"}, {"id": "smol-greedy:latest"}]}
        taken = -0.5 if json.loads(body)["model"] == "smol-greedy" else -1.7
        status, reply = completion("fine")
        reply["choices"][0]["logprobs"] = {
            "content": [{"token": "a", "logprob": taken, "top_logprobs": [{"token": "b", "logprob": -0.5}]}] * 3
        }
        return status, reply

    with server(respond) as url:
        refused = cli("run", f"{url}#smol", questions("a"))
        assert refused.status == 2 and "ollama create smol-greedy" in refused.said
        assert cli(*printed_command(refused)).status == 0


def test_sampling_is_refused_where_the_server_has_its_own_top_k(cli):
    from_ollama = 200, completion("fine")[1] | {"system_fingerprint": "fp_ollama"}
    for serving in (minimind_server(lambda _: "fine"), chat_server(lambda *_: from_ollama)):
        with serving as url:
            assert "likeliest few tokens" in cli("run", url, questions("a"), "--samples", 2).said


def test_request_cannot_replace_the_limit_or_a_draw(cli):
    with chat_server(lambda *_: "fine") as url:
        assert "set --max-new-tokens" in cli("run", url, questions("a"), "--request", "max_tokens=5").said
        assert "each draw's" in cli("run", url, "q.jsonl", "--samples", 2, "--request", "seed=5").said


# --request


@pytest.mark.parametrize(
    "given",
    [
        ["--request", "api_key=hush-1234"],
        ["--request=user=hush-1234"],
        ["--request", 'extra={"headers": [{"X-Pass": "hush\\"é"}]}'],
        ["--request", "token=hush"],
        ["--request", "judge.api_key=hush-1234"],
    ],
)
def test_a_secret_in_a_request_is_sent_and_appears_nowhere(cli, tmp_path, given):
    bodies = []

    def quoting(text, body):
        bodies.append(body)
        return (422, body) if "bad" in text or "[Reply B]" in text else "7"

    with chat_server(quoting) as url:
        run = ["run", url, questions("bad", "good"), "--metric", "judge", "--judge", url, "--out", "run", *given]
        outcomes = [cli(*run), cli(*run, "--system", "Other"), cli("report", "run", "--lm-eval", "lm.json")]
        outcomes.append(cli("compare", "run", "run", "--out", "both"))
        outcomes.append(cli("judge", "run", "run", "--judge", url, "--out", "judged", *given))
    written = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert [outcome.status for outcome in outcomes] == [1, 2, 1, 0, 1] and "hush" in str(bodies[-1])
    assert b"hush" not in written and "hush" not in "".join(outcome.said for outcome in outcomes)


def test_a_malformed_request_is_not_quoted(cli):
    refused = cli("run", "model", "q.jsonl", "--request", "api_key:hush")
    assert "KEY=VALUE" in refused.said and "hush" not in refused.said


def test_another_text_is_another_way_of_asking_and_another_key_is_not(cli):
    with chat_server(lambda *_: "the terse one") as url:
        run = ["run", url, questions("a"), "--out", "run", "--request"]
        assert cli(*run, "style=terse", "--request", "api_key=first").status == 0
        assert cli(*run, "style=terse", "--request", "api_key=second").status == 0
        assert "(request" in cli(*run, "style=wordy", "--request", "api_key=first").said
    assert making.read_jsonl("run/samples/q.jsonl")[0]["response"] == "the terse one"


def test_request_fields_are_sent_and_signed(cli):
    bodies = []

    def reply(_, body):
        bodies.append(body)
        if "max_tokens" in body:
            return 400, b"'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
        return (400, b"'temperature' does not support 0") if "temperature" in body else "fine"

    run = [questions("a"), "--out", "run", "--max-new-tokens", 7]
    with chat_server(reply) as url:
        refused = cli("run", url, *run)
        assert refused.status == 2 and "does not support 0" in refused.said and "picture" not in refused.said
        done = cli("run", url, *run, "--request", "temperature=", "--request", "enable_thinking=false")
        assert bodies[-1].items() >= {"max_completion_tokens": 7, "enable_thinking": False}.items()
        assert "(request" in cli("run", url, *run, "--request", "temperature=null").said
        assert "cannot change `stream`" in cli("run", url, *run, "--request", "stream=true").said
    assert done.status == 0
    signature = making.read_json("run/results.json")["tasks"]["q"]["signature"]
    assert 'decoding=by-request,7 request={"enable_thinking":false,"temperature":""}' in signature


def test_a_judge_has_request_fields_of_its_own(cli, llm):
    bodies = {"model": [], "judge": []}
    with (
        chat_server(lambda _, body: bodies["model"].append(body) or "fine") as url,
        chat_server(lambda _, body: bodies["judge"].append(body) or "Rating: [[7]]") as judge,
    ):
        judged = [questions("a"), "--metric", "judge", "--judge", judge, "--out", "run"]
        assert cli("run", url, *judged, "--request", "top_k=1", "--request", "judge.effort=low").status == 0
        assert "is loaded here" in cli("run", llm, *judged, "--request", "top_k=1").said
        assert "Name one" in cli("run", url, "q.jsonl", "--request", "judge.effort=low").said
        assert [(sent[-1].get("top_k"), sent[-1].get("effort")) for sent in bodies.values()] == [
            (1, None),
            (-1, "low"),
        ]
        pairs = making.jsonl(Path("pairs.jsonl"), [{"input": "Say", "output_1": "a", "output_2": "b", "label": 1}])
        assert cli("judge", pairs, "--judge", judge, "--request", "judge.effort=high", "--out", "judged").status == 0
    assert bodies["judge"][-1]["effort"] == "high"
    assert making.read_json("run/results.json")["tasks"]["q"]["protocol"]["judge"].endswith('{"effort":"low"}')


def test_no_chat_is_refused_where_a_template_is_applied_anyway(cli):
    with chat_server(lambda text, _: completion("fine", prompt_tokens=len(text) + 29)) as url:  # As Ollama does.
        assert "one letter became 30 tokens" in cli("run", url, questions("a"), "--no-chat").said
    with answering(lambda *_: completion("fine")) as url:
        assert "plain text (status 404" in cli("run", url, questions("a"), "--no-chat").said


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_this_machine_is_not_asked_through_a_proxy(cli, monkeypatch, host):
    with chat_server(lambda *_: "fine") as url, server(lambda *_: (502, b"")) as proxy:
        for variable in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(variable, raising=False)
        monkeypatch.setenv("http_proxy", proxy)
        assert cli("run", url.replace("127.0.0.1", host), questions("a")).status == 0


@pytest.mark.parametrize("status", [503, 402])
def test_a_server_that_goes_down_ends_the_run_with_its_work_kept(cli, status):
    asked, mended = [], []

    def reply(text, _):
        asked.append(text)
        return "fine" if mended or "q10" not in asked else (status, b"")

    run = [questions(*(f"q{n}" for n in range(300))), "--out", "run", "--batch-size", 1]
    with chat_server(reply) as url:
        stopped = cli("run", url, *run)
        assert stopped.status == 1 and f"no longer answers (status {status}" in stopped.said and "q100" not in asked
        mended.append(True)
        assert cli("run", url, *run).status == 0
    stored = [line["prompt"] for line in making.read_jsonl("run/journal/tasks/q.responses.jsonl")]
    assert stored.count("user: q9") == 1


def test_items_that_fail_in_a_row_do_not_end_the_run(cli):
    with chat_server(lambda text, _: (500, b"") if text.startswith("q") else "fine") as url:
        said = cli("run", url, questions(*(f"q{n}" for n in range(9)), "last"), "--out", "run", "--batch-size", 1).said
    assert "q (9 failed): 10 items" in said
    assert making.read_json("run/results.json")["tasks"]["q"]["counts"]["ok"] == 1


def test_a_dripping_reply_is_held_to_the_timeout():
    over = threading.Event()

    def drip():
        while not over.wait(0.05):
            yield b" "

    with chat_server(lambda *_: (200, drip(), {"Content-Length": 10**6})) as url:
        [answer] = ask(url, generate("hi", chat=True), timeout=0.3)
        over.set()
    assert "--timeout of 0.3 seconds" in answer.error


def test_ctrl_c_does_not_wait_for_a_reply():
    asked, over = threading.Event(), threading.Event()

    def reply(text, _):
        if text == "slow":
            asked.set()
            over.wait()
        return "fine"

    with chat_server(reply) as url:
        command = [sys.executable, "-m", "vlmeval", "run", url, questions("slow"), "--timeout", "3600"]
        process = subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
        try:
            assert asked.wait(120)
            process.send_signal(signal.SIGINT)
            assert process.wait(120) == 130
        finally:
            over.set()
            process.kill()


def test_a_server_that_is_not_there_is_refused(cli):
    outcome = cli("run", f"http://127.0.0.1:{free_port()}", questions("a"))
    assert outcome.status == 2 and "cannot be reached" in outcome.said


@pytest.mark.downloads
def test_transformers_serve_agrees_with_the_local_backend(cli, tmp_path):
    from vlmeval.models.files import locate

    model, port = locate("HuggingFaceTB/SmolLM2-135M-Instruct"), free_port()
    command = [
        Path(sys.executable).with_name("transformers"),
        "serve",
        model,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
    ]
    with (
        (tmp_path / "server.log").open("wb") as log,
        subprocess.Popen([*command, "--device", "cpu", "--dtype", "float32"], stdout=log, stderr=log) as process,
    ):
        try:
            for _ in range(600):
                assert process.poll() is None, (tmp_path / "server.log").read_text(encoding="utf-8")
                try:
                    httpx.get(f"http://127.0.0.1:{port}/health")
                    break
                except httpx.TransportError:
                    time.sleep(0.3)
            url, file = (
                f"http://127.0.0.1:{port}/v1#{model}",
                questions("What is the capital of France?", "Name a fruit.", "What is 2 + 3?"),
            )
            assert cli("run", url, file, "--out", "served", "--max-new-tokens", 12, "--batch-size", 1).status == 0
            refused = cli("run", url, making.choice_questions(tmp_path), "--no-chat")
        finally:
            process.kill()
    assert refused.status == 2 and "log-probabilities" in refused.said
    cli("run", model, file, "--out", "local", "--max-new-tokens", 12)
    served, local = (
        [line["response"] for line in making.read_jsonl(f"{run}/samples/q.jsonl")] for run in ("served", "local")
    )
    assert served == local and "Paris" in local[0]
