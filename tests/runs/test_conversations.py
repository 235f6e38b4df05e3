"""Items that follow one another."""

from dataclasses import replace

import vlmeval
from vlmeval import Sample, Task, scorer
from vlmeval.data.pictures import BLANK

from harness import picture
from making import read_jsonl
from serving import chat_server


def talk(*samples):
    return Task("talk", "", (), lambda: samples, scorer("exact_match"), max_new_tokens=2)


FIRST = Sample("1", "First?", ("a",))
SECOND = Sample("2", "Second?", ("b",), follows="1")


def test_lead_ins_keep_the_turns_in_order():
    with chat_server(lambda *_: " so.") as url:
        task = talk(replace(FIRST, lead_in="It is"), replace(SECOND, lead_in="Also"))
        vlmeval.evaluate(url, task, chat=False, out="run")
    assert read_jsonl("run/samples/talk.jsonl")[1]["prompt"] == "First? It is so.\n\nSecond? Also"


def test_a_blind_conversation_never_sees_the_picture(vlm, model_calls):
    red = picture()
    vlmeval.evaluate(vlm, talk(replace(FIRST, pictures=(red,)), SECOND), blind=True, out="run")
    first, second = read_jsonl("run/samples/talk.jsonl")
    assert first["response"] != first["blind"]["response"] and "blind" in second
    histories = {request.pictures: request.messages[1].text for request in model_calls if len(request.messages) == 3}
    assert histories == {(red,): first["response"], (BLANK,): first["blind"]["response"]}
