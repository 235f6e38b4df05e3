"""Whatever changes the meaning of a trainer's row is honoured, or refused with an option that works."""

import base64
from pathlib import Path

import pandas
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import vlmeval
from vlmeval import VlmevalError, catalog
from vlmeval.data import user_files
from vlmeval.records import Message
from vlmeval.settings import Settings

import making

RED = making.png("red")
ENCODED = base64.b64encode(RED).decode()


@pytest.fixture(autouse=True)
def pictures():
    Path("a.png").write_bytes(RED)
    Path("b.png").write_bytes(making.png("blue"))


def compiled(*rows, **options):
    [task] = catalog.resolve([making.jsonl(Path("q.jsonl"), rows)], Settings(**options))
    return task


def samples(*rows, **options):
    return list(compiled(*rows, **options).samples())


def refusal(*rows, **options):
    with pytest.raises(VlmevalError) as error:
        compiled(*rows, **options)
    return str(error.value)


def user(content, **more):
    return {"role": "user", "content": content, **more}


def bot(content, **more):
    return {"role": "assistant", "content": content, **more}


def talk(*turns, **columns):
    return {"messages": list(turns), **columns}


def scored_replies(sample):
    return [turn.text for turn in sample.conversation.turns if turn.role == "assistant" and not turn.masked]


@pytest.mark.parametrize(
    "row",
    [
        talk(user([{"type": "image_url", "value": "a.png"}, {"type": "text", "value": "Q"}]), bot("a")),
        talk(user([{"type": "image_url", "image_url": {"url": "a.png", "detail": "low"}}, "Q"]), bot("a")),
        talk(user([{"type": "input_image", "image_url": "a.png"}, {"type": "input_text", "text": "Q"}]), bot("a")),
        talk(user([{"type": "image", "source": {"type": "base64", "data": ENCODED}}, "Q"]), bot("a")),
        talk(user([{"image": "a.png"}, {"text": "Q"}]), bot([{"type": "output_text", "text": "a"}])),
        talk(user([{"type": "image", "index": 0, "text": None}, "Q"]), bot("a"), images=["a.png"]),
        talk(user("<image>Q", images=["a.png"]), bot("a")),
        talk(user("<img>a.png</img>Q"), bot("a")),
        talk(user("<img>a.png</img>Q"), bot("a"), image="a.png"),
        {"query": "<img>a.png</img>Q", "response": "a"},
    ],
)
def test_a_picture_and_a_text_in_any_spelling(row):
    for options in ({"metric": "loss"}, {"method": "generate"}):
        [sample] = samples(row, **options)
        shown = [picture.read() for picture in sample.pictures]
        assert (sample.prompt, shown, sample.references) == ("<image>Q", [RED], ("a",))


def test_parts_in_parquet_have_each_others_keys():
    parts = [{"type": "image", "image": "a.png"}, {"type": "text", "text": "Q"}]
    pandas.DataFrame([talk(user(parts), bot([{"type": "text", "text": "a"}]))]).to_parquet("q.parquet")
    [sample] = catalog.resolve([Path("q.parquet")], Settings())[0].samples()
    assert (sample.prompt, len(sample.pictures), sample.references) == ("<image>Q", 1, ("a",))


def test_reasoning_and_calls_in_any_spelling():
    def last(*turns):
        return samples(talk(user("Q"), *turns))[0].conversation.turns[1:]

    thought = (Message("assistant", "a", reasoning="Hm"),)
    assert last(bot("a", thinking="Hm")) == last(bot([{"type": "reasoning", "value": "Hm"}, "a"])) == thought
    calls = ['{"name": "f", "arguments": {}}', '{"name": "g", "arguments": {}}']
    both = (Message("assistant", "", tool_calls=f"[{calls[0]}, {calls[1]}]"),)
    assert last(bot([{"type": "tool_call", "value": call} for call in calls])) == both
    assert last(*({"role": "tool_call", "content": call} for call in calls)) == both


@pytest.mark.parametrize(
    "part",
    [
        {"type": "video_url", "value": "a.mp4"},
        {"type": "input_audio", "input_audio": {"data": "AAAA"}},
        {"type": "text", "body": "Q"},
        {"type": "image", "src": "a.png"},
        {"type": "image", "image": "a.png", "max_pixels": 64},
        {"video": "a.mp4"},
        ["Q"],
    ],
)
def test_an_unknown_part_is_never_read_as_empty(part):
    assert "line 1: a turn has a part" in refusal(talk(user([part, "Q"]), bot("a")))


@pytest.mark.parametrize(
    ("row", "named"),
    [
        (talk(user("Q"), bot("a"), videos=["c.mp4"]), "videos holds"),
        (talk(user("Q"), bot("a"), video=[["a.jpg", "b.jpg"]], image="a.png"), "video holds"),
        ({"question": "Q", "answer": "a", "录音": "c.WAV"}, "录音 holds"),
        (talk(user("<video>Q"), bot("a")), "marks a place"),
        ({"query": "Audio 1:<audio>c.wav</audio> Q", "response": "a"}, "marks a place"),
        (talk(user("Q"), bot("a", trainable=False)), "the key trainable"),
        (talk(user("Q"), bot("a", loss_scale=2.0)), "loss_scale 2.0"),
        (talk(user("Q"), bot("a"), chat_template_kwargs={"enable_thinking": True}), "chat_template_kwargs"),
        (talk(user("Q"), bot("<bbox>"), objects={"bbox": [[1, 2, 3, 4]]}), "objects"),
        (talk(user("Q"), bot("a"), images=["a.png"], rejected_response="b", rejected_images=["b.png"]), "another"),
    ],
)
def test_what_cannot_be_followed_is_refused_until_it_is_waived(row, named):
    said = refusal(row)
    assert named in said and "--column extras= " in said
    assert len(samples(row, columns={"extras": ""})) == 1


@pytest.mark.parametrize(
    "row",
    [
        talk(user("What do <video> and <img>x</img> do?"), bot("<video>\nSee <image> in SVG.")),
        talk(user("<audio> 标签是干什么的？"), bot("a")),
        talk(user("How do I loop an HTML <video>"), bot("a")),
        talk(user('Fix this:\n<video>\n  <source src="a.mp4">\n</video>'), bot("a")),
        talk(user("Why is <audio>Unsupported</audio> silent?"), bot("a")),
        {"question": '<img src="a.png">是什么意思？', "answer": '<img src="b.png">'},
        talk(user("Q", name="Bo", turn_id=1), bot("a", refusal=None, loss=None), videos=[], video_id="v1"),
        talk(user("Q"), bot("a"), image="a.png", source="film.mp4"),
        {"question": "Which file?", "answer": "c.mp4"},
    ],
)
def test_a_mere_mention_is_not(row):
    assert len(samples(row)) == 1


def test_every_mark_needs_its_picture():
    for row in (talk(user("<image>Q"), bot("a")), {"question": "Q <image>", "answer": "a"}):
        assert "pass --column image= " in refusal(row)
        assert "<image>" in samples(row, columns={"image": ""})[0].prompt
        assert catalog.resolve([Path("q.jsonl")], Settings(), asks_model=False)  # Replies made elsewhere.
    tagged = user("<img>a.png</img>")
    assert "1 <image> for 0 pictures" in refusal(talk(tagged, bot("a"), user("<image>"), bot("b")))
    assert "others in a column" in refusal(talk(tagged, bot("a"), image="b.png"))
    assert "gone.png is missing" in refusal(talk(user("<img>gone.png</img>"), bot("a")))


MASKS = st.sampled_from([{"loss": False}, {"weight": 0}, {"loss_weight": 0.0}, {"loss_scale": 0}, {"train": False}])
KEPT = st.sampled_from([{}, {"loss": True}, {"weight": 1}, {"loss_weight": 1.0}, {"loss": None}])
REPLIES = st.lists(st.tuples(st.just(False), MASKS) | st.tuples(st.just(True), KEPT), min_size=1, max_size=3)


@settings(max_examples=40)
@given(st.lists(REPLIES, min_size=1, max_size=3))
def test_a_masked_reply_is_never_scored_nor_a_reference(rows):
    written = [
        talk(*(turn for at, (_, keys) in enumerate(row) for turn in (user("Q", loss_weight=0), bot(f"r{at}", **keys))))
        for row in rows
    ]
    counted = {str(n): [f"r{at}" for at, (counts, _) in enumerate(row) if counts] for n, row in enumerate(rows)}
    counted = {name: replies for name, replies in counted.items() if replies}
    assert {sample.id: scored_replies(sample) for sample in samples(*written)} == counted
    asked = samples(*written, method="generate")
    assert {sample.id: sample.references[0] for sample in asked} == {name: each[-1] for name, each in counted.items()}


def test_trl_takes_no_loss_of_a_prompts_replies():
    [sample] = samples({"prompt": [user("Q"), bot("a"), user("R")], "completion": [bot("b")]})
    assert scored_replies(sample) == ["b"] and len(sample.conversation.turns) == 4


@pytest.mark.parametrize(
    "row",
    [
        lambda reply, wanted: talk(user("Q"), bot("Earlier"), user("R"), bot(reply), label=wanted),
        lambda reply, wanted: {"prompt": [user("Q")], "completion": [bot(reply)], "label": wanted},
        lambda reply, wanted: {"prompt": "Q", "completion": reply, "label": wanted},
        lambda reply, wanted: {"instruction": "Q", "output": reply, "kto_tag": wanted},
        lambda reply, wanted: {"instruction": "Q", "output": reply, "label": str(wanted)},
    ],
)
def test_unwanted_replies_are_left_out(row):
    rows = [row("a", True), row("Go away.", False), row("b", True)]
    assert {sample.id: scored_replies(sample) for sample in samples(*rows)} == {"0": ["a"], "2": ["b"]}
    assert [sample.references for sample in samples(*rows, metric="contains", columns={"image": ""})] == [
        ("a",),
        ("b",),
    ]
    assert "1 rows are left out" in " ".join(map(str, compiled(*rows).notes))
    assert "true or false" in refusal(*rows, row("c", None))


@pytest.mark.parametrize("labels", [(1, 0, 1), (True, False, True)])
def test_a_label_that_may_be_a_class_needs_a_word_from_the_user(labels):
    rows = [talk(user(f"Q{at}"), bot("good" if label else "bad"), label=label) for at, label in enumerate(labels)]
    assert "--column wanted=label " in refusal(*rows) and "--column wanted= " in refusal(*rows)
    assert [len(samples(*rows, columns={"wanted": column})) for column in ("label", "")] == [2, 3]


def test_a_limit_is_filled_though_rows_are_left_out(llm, monkeypatch):
    monkeypatch.setattr(user_files, "LARGE", 100)
    rows = [talk(user("Q"), bot(f"Reply {n}."), label=n % 2 == 1) for n in range(20)]
    entry = vlmeval.evaluate(llm, making.jsonl(Path("q.jsonl"), rows), limit=3).tasks["q"]
    assert (entry["n"], entry["status"]) == (3, "partial")


ASKED = user([{"type": "image_url", "value": "a.png"}, {"type": "text", "value": "Q"}])


@pytest.mark.parametrize(
    "row",
    [
        talk(ASKED, bot("a"), rejected_response="b"),
        talk(ASKED, bot("a"), rejected_response=[bot("b")]),
        talk(
            *(user("<image>Q"), bot("a")),
            rejected_messages=[user("<image>Q"), bot("b")],
            images=["a.png"],
            rejected_images=["a.png"],
        ),
        {"query": "<image>Q", "response": "a", "rejected_response": "b", "images": ["a.png"]},
        {"chosen_messages": [ASKED, bot("a", loss_weight=1.0)], "rejected_messages": [ASKED, bot("b")]},
        {"input": {"messages": [ASKED]}, "preferred_output": [bot("a")], "non_preferred_output": [bot("b")]},
    ],
)
def test_a_rejected_reply_makes_a_pair(row):
    task = compiled(row)
    [sample] = task.samples()
    assert (task.method, sample.prompt, len(sample.pictures)) == ("preference", "<image>Q", 1)
    assert sample.conversation.endings == ((Message("assistant", "a"),), (Message("assistant", "b"),))


def test_a_rejected_reply_replaces_all_after_the_last_question():
    said = (user("Q"), bot("a"), user("R"), bot("Looking"), {"role": "tool_response", "content": "7"}, bot("Seven"))
    [sample] = samples(talk(*said, rejected_response="No"))
    assert [[turn.text for turn in side] for side in sample.conversation.endings] == [["Looking", "7", "Seven"], ["No"]]
    assert compiled(talk(*said, rejected_response="No"), metric="loss").method == "loss"
    assert compiled({"question": "Q", "answer": "a", "rejected": False}).method == "generate"


@pytest.mark.parametrize(
    ("other", "method"),
    [
        (talk(user("R"), response="b"), "generate"),
        ({"prompt": "R", "output": "b"}, "generate"),
        ({"question": "R", "answer": "b"}, "generate"),
        (talk(user("R"), bot("b")), "loss"),
    ],
)
@pytest.mark.parametrize("step", [1, -1])
def test_rows_of_two_shapes(other, method, step):
    task = compiled(*[{"query": "Q", "response": "a"}, other][::step])
    read = [(sample.prompt, sample.references) for sample in task.samples()][::step]
    assert (task.method, read) == (method, [("Q", ("a",)), ("R", ("b",))])


def test_conversations_under_two_names_and_among_questions():
    sharegpt = {"conversations": [{"from": "human", "value": "R"}, {"from": "gpt", "value": "b"}]}
    rows = [talk(user("Q"), bot("a")), sharegpt, {"question": "S", "input": "T", "answer": "c"}]
    read = [(sample.prompt, scored_replies(sample)) for sample in samples(*rows)]
    assert read == [("Q", ["a"]), ("R", ["b"]), ("S\nT", ["c"])]


@pytest.mark.parametrize(
    ("more", "before"),
    [
        ({"system_prompt": "S"}, ["S"]),
        ({"system": "你是医生"}, ["你是医生"]),
        ({"history": [["P", "b"]]}, ["P", "b"]),
    ],
)
def test_a_question_keeps_its_context(more, before):
    [sample] = samples({"question": "Q", "answer": "a"} | more)
    assert [turn.text for turn in sample.conversation.turns] == [*before, "Q"]


@pytest.mark.parametrize(
    ("replies", "scorer"),
    [
        (["red", "sports car", "新能源汽车"], "label_loss"),
        (["Yes.", "No.", "Yes."], "label_loss"),
        (["red", "red"], "loss"),
        (["Hello there.", "Bye."], "loss"),
        (["一只猫坐在沙发上", "两个人在河边散步"], "loss"),
        (["red", "red", "A reply that is too long to be any kind of label"], "loss"),
    ],
)
def test_which_replies_are_labels(replies, scorer):
    assert compiled(*(talk(user("Q"), bot(reply)) for reply in replies)).scorer.name == scorer


def test_control_tokens_set_a_file_apart_from_runs_that_counted_their_bytes():
    for row in (lambda text: {"text": text}, lambda text: talk(user("Q"), bot(text))):
        assert [compiled(row(text)).version for text in ("a <b>", "<s>a</s>", "a<|box_end|>")] == [1, 2, 2]


def test_a_txt_with_control_tokens_needs_a_metric():
    Path("t.txt").write_text("One.<|endoftext|>", encoding="utf-8")
    with pytest.raises(VlmevalError, match=r"--metric loss .* --metric perplexity"):
        catalog.resolve([Path("t.txt")], Settings())
    methods = [catalog.resolve([Path("t.txt")], Settings(metric=name))[0].method for name in ("loss", "perplexity")]
    assert methods == ["text_loss", "perplexity"]
