import contextlib
import random
import re
from pathlib import Path

import pytest
import yaml

import vlmeval
from vlmeval import VlmevalError, api
from vlmeval.data.lm_eval import compiling
from vlmeval.models.backend import ModelInfo
from vlmeval.runs import planning
from vlmeval.settings import Settings

import making
from harness import scored, values

ROWS = [{"q": f"Q{n}", "options": ["x", "y"], "label": n % 2, "picture": "red.png"} for n in range(6)]
TASK = {
    "task": "mine",
    "dataset_path": "json",
    "dataset_kwargs": {"data_files": {"test": "rows.jsonl", "train": "rows.jsonl"}},
    "training_split": "train",
    "test_split": "test",
    "output_type": "multiple_choice",
    "doc_to_text": "Question: {{q}}\nAnswer:",
    "doc_to_choice": "options",
    "doc_to_target": "{{label}}",
}


def write(name="task.yaml", tail="", **keys):
    making.jsonl(Path("rows.jsonl"), ROWS)
    Path(name).write_text(yaml.safe_dump(keys) + tail, encoding="utf-8")
    return name


def prompts(model, file, **options):
    vlmeval.evaluate(model, file, out="run", overwrite=True, **options)
    return [line["prompt"] for line in making.read_jsonl("run/samples/mine.jsonl")]


def test_includes_descriptions_and_seeded_examples(llm):
    train = [row | {"q": f"T{n}"} for n, row in enumerate(ROWS)]
    making.jsonl(Path("train.jsonl"), train)
    write("base.yaml", **TASK | {"dataset_kwargs": {"data_files": {"test": "rows.jsonl", "train": "train.jsonl"}}})
    file = write(include="base.yaml", description="About {{q}}\n\n", num_fewshot=2, target_delimiter="=")
    draws = random.Random(1234)
    shots = [
        "".join(f"Question: {one['q']}\nAnswer:={'xy'[one['label']]}\n\n" for one in draws.sample(train, 2))
        for _ in ROWS
    ]
    assert prompts(llm, file, chat=False) == [f"About Q{n}\n\n{shots[n]}Question: Q{n}\nAnswer:" for n in range(6)]


@pytest.mark.parametrize("sampler", ["default", "first_n"])
@pytest.mark.parametrize("splits", [{"training_split": None}, {"fewshot_split": "test"}, {}])
def test_no_item_is_its_own_example(llm, sampler, splits):
    file = write(**TASK | splits, fewshot_config={"sampler": sampler})
    for number, prompt in enumerate(prompts(llm, file, shots=3, chat=False)):
        asked = re.findall(r"Q\d", prompt)
        assert len(set(asked)) == len(asked) == 4 and asked[-1] == f"Q{number}"
    warnings = " ".join(making.read_json("run/results.json")["tasks"]["mine"]["warnings"])
    assert ("lm-eval would show them" in warnings) == ("fewshot_split" not in splits)
    with pytest.raises(VlmevalError, match="more examples than the"):
        prompts(llm, file, shots=6)


def test_forms_that_lm_eval_takes(llm):
    file = write(**TASK | {"output_type": "generate_until"}, generation_kwargs={"max_gen_toks": "2", "until": []})
    assert vlmeval.evaluate(llm, file, out="a").tasks["mine"]["protocol"]["decoding"] == {
        "max_new_tokens": 2,
        "temperature": 0,
    }
    for target in ([1], "[1]", ["y"]):
        prompts(llm, write(**TASK | {"doc_to_target": target}))
        assert {line["gold"] for line in making.read_jsonl("run/samples/mine.jsonl")} == {1}


@pytest.mark.parametrize("value", [0, 1.5, "x", "", True, [], [0], {}, {"x": 0}, None], ids=repr)
def test_no_value_of_any_key_raises_a_bare_exception(value):
    cases = [{key: value} for key in ("include", *compiling._TASK_KEYS)]
    for key in ("until", "max_gen_toks", "do_sample", "temperature"):
        cases.append({"output_type": "generate_until", "generation_kwargs": {key: value}})
    cases += [{"fewshot_config": {key: value}} for key in ("sampler", "samples")]
    model = ModelInfo("m", "m", {}, sees=True, chat=False, template="", context=99, settings={})
    for keys in cases:
        with contextlib.suppress(VlmevalError):
            for selection in api.Workload([write(**TASK | {"num_fewshot": 1} | keys)], Settings()).selections(True):
                for job in planning.plan(selection, model, Settings(), {}).jobs.values():
                    request = job.make()
                    texts = [*request.stops, *request.continuations, *(message.text for message in request.messages)]
                    assert all(isinstance(text, str) for text in texts) and type(request.max_new_tokens) is int, keys


def test_given_examples_a_reply_prefix_and_pictures(vlm):
    Path("red.png").write_bytes(making.png())
    file = write(
        **TASK,
        num_fewshot=1,
        gen_prefix="It is",
        doc_to_image=["picture"],
        fewshot_config={"sampler": "first_n", "samples": [ROWS[5] | {"q": "Q9"}]},
    )
    turn = "<|im_start|>user\n<|picture|>\nQuestion: Q{}\nAnswer:<|im_end|>\n<|im_start|>assistant\n"
    assert (
        prompts(vlm, file)[0]
        == turn.format(9) + "It is y<|im_end|>\n" + turn.format(0) + "<think>\n\n</think>\n\nIt is"
    )


def test_filters_score_a_reply_and_survive_without_the_yaml(tmp_path):
    number = {
        "name": "last",
        "filter": [{"function": "regex", "regex_pattern": r"\d", "group_select": -1}, {"function": "take_first"}],
    }
    file = write(**TASK | {"output_type": "generate_until", "doc_to_choice": None}, filter_list=[number])
    entry = scored(file, {0: "1 or 0", 1: "1", 2: "1", 3: "none", 4: "0", 5: "0"}, tmp_path / "run")
    assert (values(entry), entry["counts"]["unparsed"]) == ({"exact_match,last": 0.5}, 1)
    Path(file).unlink()
    (tmp_path / "run/results.json").unlink()
    assert api.rebuild(tmp_path / "run").flat() == {"mine/exact_match,last": 0.5}


def test_functions_need_trust(llm):
    code = "open('ran', 'w').close()\ndef docs(rows): return rows.select([3])\n"
    code += "def results(doc, found): return {'length': len(doc['q']) + len(found)}\n"
    Path("utils.py").write_text(code, encoding="utf-8")
    file = write(
        **TASK,
        metric_list=[{"metric": "length"}],
        tail="process_docs: !function utils.docs\nprocess_results: !function utils.results\n",
    )
    with pytest.raises(VlmevalError, match="--trust-remote-code"):
        vlmeval.evaluate(llm, file)
    assert not Path("ran").exists()
    assert prompts(llm, file, trust_remote_code=True, chat=False) == ["Question: Q3\nAnswer:"]
    assert api.rebuild(Path("run")).flat() == {"mine/length": 4}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"use_prompt": "x"}, "use_prompt is not supported"),
        ({"generation_kwargs": {"top_p": 0.9}}, "generation_kwargs.top_p"),
        ({"metric_list": [{"metric": "mcc"}]}, "mcc"),
        ({"repeats": 4}, "repeats"),
        ({"doc_to_text": "{{missing}}"}, "'missing' is undefined"),
        ({"doc_to_text": "{{q.__class__.__mro__}}"}, "unsafe"),
        ({"include": "task.yaml"}, "includes itself"),
        ({"include": 0}, "include must"),
        ({"num_fewshot": 1.5}, "whole number, not 1.5"),
        ({"doc_to_target": [0, 1]}, "several right ones"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(cli, keys, message):
    outcome = cli("run", "model.pth", write(**TASK | keys))
    assert outcome.status == 2 and message in outcome.said, outcome


@pytest.mark.parametrize("by_size", [True, False])
def test_groups(llm, by_size):
    making.jsonl(Path("few.jsonl"), ROWS[:1])
    write("a.yaml", **TASK | {"task": "all_a", "tag": "parts"})
    write("b.yaml", **TASK | {"task": "all_b", "tag": "parts", "dataset_kwargs": {"data_files": {"test": "few.jsonl"}}})
    file = write(group="all", task=["parts"], aggregate_metric_list=[{"metric": "acc", "weight_by_size": by_size}])
    found = vlmeval.evaluate(llm, file).flat(categories=True)
    a, b = found["all/subject/a/acc"], found["all/subject/b/acc"]
    assert a != b and found["all/acc"] == pytest.approx((6 * a + b) / 7 if by_size else (a + b) / 2)
