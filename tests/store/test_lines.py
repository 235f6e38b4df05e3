"""Lines are written and read by a quick library, and must mean to the standard one what they were given as."""

import json
import math
import random

import numpy as np

from vlmeval import Response
from vlmeval.store.files import as_line, parse_line
from vlmeval.store.journal import Journal, read_journal
from vlmeval.store.results import Outcome

VALUES = [None, True, 0, 10**25, 1.0, -0.0, 1e-7, 1e16, 0.1 + 0.2, math.nan, -math.inf, [], {}]
CHARACTERS = [*'a "\\\n\x00\x1f\x7f,:猫\x85\u2028\u2029\ud800😀', "null"]


def test_a_line_holds_any_values_on_one_line():
    draw = random.Random(0)
    for _ in range(500):
        fields = {"text": "".join(draw.choices(CHARACTERS, k=2)), "values": draw.choices(VALUES, k=2)}
        line = as_line(fields)
        assert len(line.decode().splitlines()) == 1
        assert repr(json.loads(line)) == repr(parse_line(line)) == repr(fields)


def test_a_record_may_count_with_numpy():
    line = as_line(Outcome(status="ok", scores={"a": np.float32(0.5), "b": np.bool_(True)}))
    assert line == b'{"status": "ok", "scores": {"a": 0.5, "b": true}}\n'


def test_a_journal_gives_back_what_was_added_at_once(tmp_path):
    yes = Response(text="yes")
    responses = {"a": yes, "b": Response(loglikelihoods=(-math.inf, -1e-7)), "c": yes, "d": Response()}
    with Journal(tmp_path / "journal") as journal:
        journal.add_all(responses)
        assert read_journal(tmp_path / "journal") == journal.responses == responses
