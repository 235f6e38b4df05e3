"""What the manual shows, and so every later release must keep. Add to these lists, and never take from them."""

import inspect
import operator
from pathlib import Path

import pytest
import typer.main

import vlmeval
from vlmeval.cli.commands import app
from vlmeval.settings import Settings

import making
from making import read_json, read_jsonl
from serving import chat_server

# Each name, with the arguments that the manual gives by position, and those that it gives by keyword.
PYTHON = {
    "evaluate": ("model tasks", "out progress"),
    "score": ("task predictions", "out progress"),
    "compare": ("runs", "labels out metric quoted allow_different lang"),
    "Comparison.table": ("self", ""),
    "scorer": ("name", ""),
    "Results.table": ("self", ""),
    "Results.flat": ("self", "categories"),
    "Task": ("name summary sources samples scorer", "method size"),
    "Source": ("repo", "columns pictures"),
    "Sample": ("id prompt", "choices gold pictures"),
    "Picture.from_file": ("path", ""),
    "Scorer": ("score metrics", "marked_by"),
    "Scorer.with_official": ("self", ""),
    "Scorer.with_groups": ("self", ""),
    "Scorer.in_one_language": ("self", ""),
    "Metric": ("", "bounds kind"),
    **dict.fromkeys(("Suite", "Shots", "Response", "Score"), ("", "")),
}
SCORERS = """
    acc acc_norm acc_per_token last_word perplexity yes_no choice circular one_of match exact_match contains verbatim
    short_answer anls relaxed_accuracy vqa_accuracy vqa_accuracy_evalai cer caption judge keywords json tool_calls
"""
OPTIONS = """
    bos batch_size plain timeout request tokenizer vision_encoder lora lora_scale model_class model_config processor
    assume trust_remote_code dtype device max_length chat system thinking blind controls max_new_tokens window stride
    samples temperature seed data_root limit fresh shots method metric columns categories prompt gold sheet judge
    verifier run_code unsafe_no_sandbox overwrite label lang
"""
RUN_FLAGS = """
    --out --config --overwrite --lang --data-root --limit --fresh --seed --shots --chat --no-chat --system --thinking
    --no-thinking --bos --method --max-new-tokens --window --stride --blind --control --metric --column --category
    --prompt --sheet --gold --tokenizer --vision-encoder --lora --lora-scale --model-class --model-config --processor
    --assume --trust-remote-code --dtype --device --max-length --samples --temperature --verifier --judge --run-code
    --unsafe-no-sandbox --batch-size --plain --timeout --request --label
"""
FLAGS = {
    "run": RUN_FLAGS,
    "smoke": "--images --prompt",
    "compare": "--out --metric --allow-different --label --lang --quoted",
    "sweep": "--task --out --watch --label --config",
    "score": "--predictions --out --limit --metric --column",
    "report": "--lm-eval --metric --lang",
    "judge": "--judge --out",
    "split": "--hold-out --out --seed --whole-rows",
    "contamination": "--out --corpus --model --run",
    "tasks": "",
    "inspect": "",
    "speed": "--prompt-tokens --max-new-tokens",
    "download": "--data-root",
    "probes": "--images --out",
}


@pytest.mark.parametrize("name", PYTHON)
def test_a_documented_call_still_works(name):
    positional, keywords = (names.split() for names in PYTHON[name])
    parameters = list(inspect.signature(operator.attrgetter(name)(vlmeval)).parameters)
    assert parameters[: len(positional)] == positional and set(keywords) <= set(parameters)


def test_the_documented_scorers_and_options_are_kept():
    assert all(vlmeval.scorer(name).metrics for name in SCORERS.split())
    assert set(OPTIONS.split()) <= set(inspect.signature(Settings).parameters)
    with pytest.raises(vlmeval.VlmevalError):
        vlmeval.scorer("none such")


@pytest.mark.parametrize("name", FLAGS)
def test_a_documented_command_keeps_its_flags(name):
    command = typer.main.get_command(app).commands[name]
    assert set(FLAGS[name].split()) <= {flag for one in command.params for flag in one.opts + one.secondary_opts}


def assert_has(record, keys):
    assert [key for key in keys.split() if key not in record] == []


def test_the_documented_keys_are_written():
    Path("red.ppm").write_bytes(b"P6 1 1 255\n\xff\x00\x00")
    row = {"image": "red.ppm", "category": "a"}
    rows = [row | {"question": f"Is {n} red?", "answer": ("yes", "no")[n % 2]} for n in range(4)]
    file = making.jsonl(Path("q.jsonl"), rows)
    with chat_server(lambda text, _: "Yes." if "Is 0" in text else "Hmm") as url:
        results = vlmeval.evaluate(
            url, file, out="run", blind=True, controls=("no-question",), label="mine", metric="yes_no"
        )

    written = read_json("run/results.json")
    assert_has(written, "format model environment date command label tasks")
    assert (results.model, results.environment, results.tasks) == tuple(
        written[key] for key in ("model", "environment", "tasks")
    )
    assert results.ok and results.folder == Path("run")
    task = written["tasks"]["q"]
    assert_has(task, "status n signature clusters protocol settings execution counts warnings notices metrics")
    assert_has(task, "categories confusion unread blind controls replies columns")
    assert_has(task["clusters"], "count kind")
    assert_has(task["counts"], "ok unparsed error")
    assert_has(task["notices"][0], "code arguments")
    assert_has(task["replies"], "reply_length ended loops")
    assert_has(task["metrics"]["accuracy"], "value low high chance baseline baseline_rule beats_baseline")
    assert_has(task["categories"]["category"]["a"], "n metrics")
    read, unread, *_ = read_jsonl("run/samples/q.jsonl")
    assert_has(read, "id status prompt response references scores mark answer span step")
    assert_has(unread, "unread")
