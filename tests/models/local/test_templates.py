"""--system, --thinking, a template's date, and tools."""

import json
from dataclasses import replace

import pytest

import vlmeval
from vlmeval import Sample, Task, VlmevalError, scorer
from vlmeval.models.local.work import Reply, Span, Work
from vlmeval.models.opening import open_model
from vlmeval.models.thinking import before_stop
from vlmeval.settings import Settings

import making
from harness import generate
from making import read_jsonl
from serving import chat_server

TURNS = "{% for m in messages %}{{ m.role }}:{{ m.content }};{% endfor %}A:"
CLOSED = "<think>\n\n</think>\n\n"
QWEN = TURNS + "{% if enable_thinking is defined and enable_thinking is false %}" + CLOSED + "{% endif %}"
MINIMIND = (
    TURNS + "{% if open_thinking is defined and open_thinking is true %}<think>\n{% else %}" + CLOSED + "{% endif %}"
)


@pytest.fixture
def files(tmp_path):
    return making.jsonl(tmp_path / "open.jsonl", [{"question": "Q", "answer": "a"}]), making.choice_questions(
        tmp_path, 1
    )


def with_template(tmp_path, template):
    folder = making.stock_model(tmp_path / "model")
    making.tokenizer(template=template).save_pretrained(folder)
    return folder


def asked(model, tasks, **options):
    """Each task's first prompt and its entry."""
    results = vlmeval.evaluate(model, tasks, out="run", overwrite=True, **{"max_new_tokens": 2} | options)
    return [(read_jsonl(f"run/samples/{name}.jsonl")[0]["prompt"], entry) for name, entry in results.tasks.items()]


@pytest.mark.parametrize(("template", "open_end"), [(QWEN, "A:"), (MINIMIND, "A:<think>\n")])
def test_thinking_is_off_unless_asked_for_and_never_on_for_ranking(tmp_path, files, template, open_end):
    model = with_template(tmp_path, template)
    (prompt, entry), (ranked, _) = asked(model, files)
    assert prompt == f"user:Q;A:{CLOSED}" and ranked.endswith(CLOSED) and "thinking" not in entry["signature"]
    # A folder from before the switch was set must not be resumed as if it had been.
    assert entry["settings"]["template"].endswith(",thinking-off") == (template == QWEN)

    (prompt, entry), (ranked, ranked_entry) = asked(model, files, thinking=True)
    assert prompt == f"user:Q;{open_end}" and "thinking=on" in entry["signature"]
    assert ranked.endswith(CLOSED) and "thinking" not in ranked_entry["signature"]
    assert "thinking=off" in asked(model, files, thinking=False)[0][1]["signature"]


def test_thinking_that_is_cut_off_is_no_answer(tmp_path, files):
    [(_, entry)] = asked(with_template(tmp_path, MINIMIND), files[0], thinking=True)
    assert (
        read_jsonl("run/samples/open.jsonl")[0]["response"].startswith("<think>\n") and entry["counts"]["unparsed"] == 1
    )


def test_thinking_needs_a_switch_and_gets_room(llm, files):
    with pytest.raises(VlmevalError, match=r"--thinking.*template"):
        vlmeval.evaluate(llm, files[0], thinking=True)
    with pytest.raises(VlmevalError, match=r"--thinking.*generate"):
        vlmeval.evaluate(llm, files[1], thinking=True)
    bodies = []
    with chat_server(lambda _, body: bodies.append(body) or "<think>a</think>b") as url:
        assert vlmeval.evaluate(url, files[0], thinking=True).flat()["open/exact_match"] == 0
    assert (bodies[-1]["max_tokens"], bodies[-1]["chat_template_kwargs"]) == (64 + 1024, {"enable_thinking": True})


def test_minimind_2_is_not_given_an_empty_think_block(tmp_path, files):
    model = making.clone(tmp_path, making.minimind_weights("2"), "T2")
    making.tokenizer("T2", QWEN).save_pretrained(tmp_path / "model")
    assert asked(model, files)[0][0] == "user:Q;A:"
    assert asked(model, files, thinking=False)[0][0] == f"user:Q;A:{CLOSED}"


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("a\nb", "a"),
        ("<think>x\ny</think>\n\nB\nmore", "<think>x\ny</think>\n\nB"),
        ("<think>x\nQ: y", "<think>x\nQ: y"),
        ("a Q: <think>x</think>\n", "a "),
    ],
)
def test_a_stop_inside_a_think_block_ends_nothing(llm, text, kept):
    assert before_stop(text, ("\n", "Q:")) == kept
    with open_model(llm, Settings()) as backend:
        model = backend.model
    reply = Reply(Work(generate("?", 99, stops=("\n", "Q:")), "?", (Span((5,)),)), model, "")
    for token in model.tokenizer.encode(text):
        if not reply.done:
            reply.add(token)
    assert reply.response().text == kept


def test_a_templates_date_is_fixed(tmp_path, files):
    (prompt, entry), _ = asked(with_template(tmp_path, "{{ strftime_now('%d %b %Y') }} " + TURNS), files)
    assert prompt.startswith("26 Jul 2024 ") and entry["settings"]["template"].endswith(",fixed-date")


def test_a_system_message(tmp_path, files):
    model = with_template(tmp_path, TURNS)
    sample = Sample("0", "Q", ("a",), instruction="Own.")
    own = Task("own", "", (), lambda: [sample], scorer("contains"))
    raw = replace(own, name="raw", use_chat=False)
    (prompt, entry), (joined, _), (untouched, raw_entry) = asked(model, [files[0], own, raw], system="Be kind.")
    assert (prompt, joined, untouched) == ("system:Be kind.;user:Q;A:", "system:Be kind.\n\nOwn.;user:Q;A:", "Own.Q")
    assert "system=" in entry["signature"] and "system=" not in raw_entry["signature"]
    assert asked(model, files[0], system="Be kind.", chat=False)[0][0] == "Be kind.\n\nQ"

    refusing = "{{ raise_exception('no') if messages[0].role == 'system' }}" + TURNS
    [(_, entry)] = asked(with_template(tmp_path, refusing), files[0], system="Be kind.")
    assert any("no place for the system message" in warning for warning in entry["warnings"])


TOOL = {"type": "function", "function": {"name": "add", "parameters": {"type": "object", "maxProperties": 2}}}
CALL = {"name": "add", "arguments": {"x": 1, "y": 2.5}}
EXCHANGE = [
    {"role": "user", "content": "Add."},
    {"role": "assistant", "content": "", "tool_calls": [CALL]},
    {"role": "tool", "content": "3.5"},
    {"role": "assistant", "content": "3.5"},
]


def test_tools_and_earlier_calls_reach_the_template(tmp_path):
    template = "{{ tools | tojson }}{% for m in messages %}{{ m.role }}:{{ m.content }}"
    template += "{% for call in m.tool_calls %}{{ call.function | tojson }}{% endfor %};{% endfor %}"
    file = making.jsonl(tmp_path / "q.jsonl", [{"messages": EXCHANGE, "tools": [TOOL]}])
    [(prompt, _)] = asked(with_template(tmp_path, template), file, method="generate")
    assert prompt == f"{json.dumps([TOOL])}user:Add.;assistant:{json.dumps(CALL)};tool:3.5;"


def test_tools_through_a_server(tmp_path):
    file = making.jsonl(tmp_path / "q.jsonl", [{"messages": EXCHANGE, "tools": [TOOL]}])
    bodies = []

    def calling(_, body):
        bodies.append(body)
        call = {"function": {"name": "add", "arguments": '{"y": 2.5, "x": 1}'}}
        return 200, {
            "choices": [{"message": {"content": None, "tool_calls": [call]}}],
            "usage": {"completion_tokens": 1},
        }

    with chat_server(calling) as url:
        assert vlmeval.evaluate(url, file, metric="tool_calls", out="calls").flat()["q/tool_calls"] == 1
        assert bodies[-1]["tools"] == [TOOL] and bodies[-1]["messages"] == [EXCHANGE[0]]
        warnings = vlmeval.evaluate(url, file, method="generate", out="words").tasks["q"]["warnings"]
        _, call, result = bodies[-1]["messages"]
        with pytest.raises(VlmevalError, match="a loss needs"):
            vlmeval.evaluate(url, file)
    assert call["tool_calls"][0]["id"] == result["tool_call_id"] and "call a tool" in " ".join(warnings)


def test_a_think_block_that_every_reply_opens_with_is_closed(tmp_path, files):
    model = with_template(tmp_path, TURNS + "{{ '<think>\\n' }}")
    (prompt, entry), (ranked, _) = asked(model, files)
    assert prompt == f"user:Q;A:{CLOSED}" and ranked.endswith(CLOSED)
    assert entry["settings"]["template"].endswith(",thinking-off")
    assert asked(model, files, thinking=True)[0][0] == "user:Q;A:<think>\n"
