"""The commands whose folders are kept in tests/stored/, and the models and data that they take.

A stored folder equals a new run only for the same model on the same items, so nothing here may change. For the same
reason the weights and pictures use no library's random numbers or compression, which differ among machines.
"""

import random
from dataclasses import replace
from pathlib import Path

import torch
import yaml
from safetensors.torch import load_file, save_file

import vlmeval
from vlmeval import Metric, Picture, Sample, Score, Scorer, Task, catalog

import making

VLM, JUDGE = "clone/out/sft_vlm_32.pth", "judge/out/full_sft_32.pth"
SHORT = ["--max-new-tokens", "3"]

COMMANDS = {
    "sampled": ["run", VLM, "pictures.jsonl", "--blind", "--samples", "2", "--verifier", VLM, *SHORT],
    "ranked": ["run", VLM, "yes-no.jsonl", "choices.jsonl", "--method", "rank", "--blind", "--limit", "3"],
    "graded": ["run", VLM, "mt_bench", "--data-root", "data", "--judge", JUDGE, *SHORT],
    "executed": ["run", VLM, "humaneval", "--data-root", "data", "--run-code", "--samples", "2", *SHORT],
    "yaml": ["run", VLM, "group.yaml", "text.jsonl", "--shots", "1", "--window", "8", "--stride", "4", "--bos"],
    "predictions": ["score", "yes-no.jsonl", "--predictions", "predictions.jsonl", "--metric", "yes_no"],
    "unfinished": ["run", VLM, "choices.jsonl", "pictures.jsonl", "text.jsonl", *SHORT],
    "judged": ["judge", "pairs.jsonl", "--judge", JUDGE],
}
_CONTROLS = ["--control", "wrong-picture", "--control", "no-question", "--control", "rotated"]
_SERVED = [
    "run",
    "SERVER",
    "choices.jsonl",
    "--method",
    "generate",
    "--request",
    "temperature=",
    "--request",
    "top_k=1",
]
COMMANDS |= {
    "trained": ["run", VLM, "chats.jsonl", "liked.jsonl", "text.jsonl", "--metric", "loss", "--label", "微调"],
    "controlled": ["run", VLM, "lettered.jsonl", "--method", "generate", *_CONTROLS, "--system", "Be brief.", *SHORT],
    "replying": ["run", VLM, "calls.jsonl", "keywords.jsonl", "json.jsonl", "prompts.jsonl", "--no-thinking", *SHORT],
    "benchmarks": ["run", VLM, "winogrande", "gpqa_main", "blimp_wh_island", "ifeval", "--data-root", "data", *SHORT],
    "served": _SERVED,
}
COMMANDS |= {
    "retrieved": ["run", VLM, "captions.jsonl", "--method", "retrieve"],
    "described": ["score", "captions.jsonl", "--predictions", "described.jsonl"],
    "objects": [
        "score",
        "captions.jsonl",
        "--predictions",
        "described.jsonl",
        "--metric",
        "chair",
        "--objects",
        "labels",
    ],
    "partial": ["run", VLM, "tiny", "--limit", "2", "--lang", "zh"],  # Offline, so most of it is out of reach.
}
RELEASES = {
    "baa0118": ["sampled", "ranked", "graded", "executed", "yaml", "predictions", "unfinished", "judged", "program"],
    "4cc2a38": ["trained", "controlled", "replying", "benchmarks", "served", "unfinished", "predictions", "program"],
    "0.3.0": [
        *("sampled", "controlled", "trained", "yaml", "served", "retrieved", "described", "objects"),
        *("partial", "unfinished", "judged", "program"),
    ],
}
"""The folders that each wrote. SERVER stands for an address, and `program` is written by `run_program`."""
FORMAT_1 = ("baa0118", "4cc2a38")
ANSWERS_WHEN_INTERRUPTED = 6
"""Of the 10 that `unfinished` needs: it has all of its first task, half of its second and none of its third."""


def program_tasks():
    """Those of a program that calls `evaluate`, by name."""
    exact_match = vlmeval.scorer("exact_match")
    always_right = replace(exact_match, score=lambda *_: Score({"exact_match": 1}, "x"))  # It keeps our name.
    turns = [
        Sample("0", "First?", ("a",), lead_in="It is"),
        Sample("1", "Second?", ("b",), lead_in="Also", follows="0"),
    ]

    # Values that are not of the declared types.
    loose_scorer = Scorer(lambda *_: Score({"x": True}, "x"), (Metric.mean("x", higher_is_better=1),), name=None)
    pictures = (Picture.from_file("red.ppm"),)
    loose_items = [Sample("0", "Q", "a", ("a", "b"), True, pictures, {"blind": "yes"}, cluster=(1, 2.0))]
    loose = {"size": 1e3, "version": (1, 0), "citation": None, "judged": None, "subtask_axis": None}
    tasks = [
        Task("talk", "Turns with lead-ins", (), lambda: turns, exact_match),
        Task("gsm8k", "Mine", (), lambda: turns[:1], always_right, version=catalog.registered()["gsm8k"].version),
        Task("loose", None, (), lambda: loose_items, loose_scorer, **loose),
    ]
    return {task.name: task for task in tasks}


def run_program(out):
    return vlmeval.evaluate(VLM, list(program_tasks().values()), blind=True, max_new_tokens=2, out=out)


def make_inputs():
    """In the working folder."""
    _models()
    _tables()
    _benchmarks()
    _yaml_group()
    _conversations()
    _later_benchmarks()
    _captions()


def _steady(weights, seed):
    """The same shapes, with values that Python's own generator promises to repeat."""
    steady = {}
    for name, tensor in weights.items():
        draws = random.Random(f"{seed} {name.removeprefix('vision_model.')}")
        values = [int(draws.random() * 64 - 32) / 64 for _ in range(tensor.numel())]
        steady[name] = torch.tensor(values).view(tensor.shape)
        if "norm" in name and name.endswith("weight"):
            steady[name] += 1
    return steady


def _models():
    making.clone(Path("clone"), _steady(making.minimind_weights() | making.projector(), 0), name="sft_vlm_32.pth")
    making.clone(Path("judge"), _steady(making.minimind_weights(), 1))
    encoder = making.encoder(Path("clone/model/siglip2-base-p32-256-ve")) / "model.safetensors"
    save_file(_steady(load_file(encoder), 2), encoder)


def _tables():
    for name, pixel in (("red", b"\xff\x00\x00"), ("blue", b"\x00\x00\xff")):
        Path(f"{name}.ppm").write_bytes(b"P6 4 4 255\n" + pixel * 16)
    colours = ["red", "red", "blue", "blue"]
    rows = [{"image": f"{name}.ppm", "category": "ab"[at % 2]} for at, name in enumerate(colours)]
    making.jsonl(
        Path("pictures.jsonl"),
        [row | {"question": f"Colour {at}?", "answer": colours[at]} for at, row in enumerate(rows)],
    )
    making.jsonl(
        Path("yes-no.jsonl"),
        [row | {"question": f"Red {at}?", "answer": "yes" if at < 2 else "no"} for at, row in enumerate(rows)],
    )
    making.jsonl(
        Path("choices.jsonl"), [{"question": f"{n} + 1?", "choices": ["one", "猫"], "answer": "A"} for n in range(4)]
    )
    making.jsonl(Path("text.jsonl"), [{"text": "The ferry leaves at nine."}, {"text": "中国很大。"}])
    replies = {0: ["Yes.", "No."], 1: ["Hmm", "yes"], 2: ["no", "no"], 3: ["yes", "no"], 9: ["yes", "yes"]}
    making.jsonl(Path("predictions.jsonl"), [{"id": id, "prediction": drawn} for id, drawn in replies.items()])
    making.jsonl(
        Path("pairs.jsonl"), [{"input": f"Say {n}", "output_1": "a b", "output_2": "c", "label": 1} for n in range(2)]
    )


def _benchmarks():
    conversations = [{"prompt": [f"First {n}", "Second"], "category": "math", "reference": ["R", "S"]} for n in (0, 1)]
    making.copy_of(Path("data"), catalog.registered()["mt_bench"].sources[0], conversations)
    programs = [
        {
            "task_id": f"HumanEval/{n}",
            "prompt": f"def f():\n    return {n}\n    # ",
            "canonical_solution": "",
            "test": "def check(f):\n    assert f() == 1\n",
            "entry_point": "f",
        }
        for n in (0, 1)
    ]
    making.copy_of(Path("data"), catalog.registered()["humaneval"].sources[0], programs)


def _yaml_group():
    """Its scorer has settings, and wraps another."""
    members = []
    for name, count in (("small", 2), ("large", 3)):
        making.jsonl(Path(f"{name}.jsonl"), [{"q": f"{name} {n}?", "a": "X" * (n % 2)} for n in range(count)])
        members.append(
            {
                "task": name,
                "dataset_path": "json",
                "dataset_kwargs": {"data_files": {"test": f"{name}.jsonl"}},
                "test_split": "test",
                "fewshot_split": "test",
                "doc_to_text": "{{q}}",
                "doc_to_target": "{{a}}x",
                "generation_kwargs": {"until": ["\n"], "max_gen_toks": 3, "temperature": 0.5},
                "metric_list": [{"metric": "exact_match", "ignore_case": True}],
                "filter_list": [
                    {"name": "x", "filter": [{"function": "regex", "regex_pattern": "x()", "fallback": "x"}]},
                    {"name": "X", "filter": [{"function": "regex", "regex_pattern": "(^).?", "fallback": "X"}]},
                ],
            }
        )
    mean = [{"metric": "exact_match", "weight_by_size": False}]
    group = {"group": "sizes", "task": members, "aggregate_metric_list": mean}
    Path("group.yaml").write_text(yaml.safe_dump(group), encoding="utf-8")


def _conversations():
    def turns(*texts):
        return [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]

    tools = [{"name": "add", "parameters": {"type": "object", "properties": {"n": {"type": "integer"}}}}]
    files = {
        "chats": lambda n: {"conversations": turns(f"Hi {n}", "你好", "And?", "Bye.")},
        "liked": lambda n: {"chosen": turns(f"Hi {n}", "Hello."), "rejected": turns(f"Hi {n}", "No")},
        "calls": lambda n: {
            "question": f"Add {n}",
            "tools": tools,
            "tool_calls": [{"name": "add", "arguments": {"n": n}}],
        },
        "keywords": lambda n: {"question": f"Name {n} pets", "keywords": ["cat", "狗"]},
        "json": lambda n: {"question": f"Give {n}", "answer": {"n": n}},
        "prompts": lambda n: {"question": f"Tell story {n}"},
        "lettered": lambda n: {
            "image": ("red.ppm", "blue.ppm")[n % 2],
            "question": f"Colour {n}?",
            "choices": ["red", "blue"],
            "answer": "AB"[n % 2],
        },
    }
    for name, row in files.items():
        making.jsonl(Path(f"{name}.jsonl"), [row(n) for n in range(2)])


def _later_benchmarks():
    wrong = {f"Incorrect Answer {n}": f"No {n}" for n in (1, 2, 3)}
    rows = {
        "winogrande": lambda n: {"sentence": f"The _ has {n} legs.", "option1": "cat", "option2": "cup", "answer": "1"},
        "gpqa_main": lambda n: {"Question": f"Which {n}?", "Correct Answer": "Yes", **wrong},
        "blimp_wh_island": lambda n: {
            "sentence_good": f"Who ran {n}?",
            "sentence_bad": f"Ran who {n}?",
            "linguistics_term": "island_effects",
        },
        "ifeval": lambda n: {
            "key": n,
            "prompt": f"Say {n}, with no comma.",
            "instruction_id_list": ["punctuation:no_comma"],
            "kwargs": [{"relation": None}],
        },
    }
    for name, row in rows.items():
        making.copy_of(Path("data"), catalog.registered()[name].sources[0], [row(n) for n in range(2)])


def _captions():
    rows = []
    for at, name in enumerate(("狗", "猫", "马", "船")):
        Path(f"{at}.ppm").write_bytes(b"P6 4 4 255\n" + bytes([80 * at, 255 - 60 * at, 40 * at]) * 16)
        rows.append({"image": f"{at}.ppm", "captions": [f"草地上有{name}", f"这是{name}"], "objects": [name]})
    making.jsonl(Path("captions.jsonl"), rows)
    replies = ["草地上有一只狗", "一只猫和一只狗", "这是马", ""]
    making.jsonl(Path("described.jsonl"), [{"id": at, "prediction": reply} for at, reply in enumerate(replies)])
