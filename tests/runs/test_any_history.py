"""Whatever befalls a folder, the same command ends with a clean run's scores, and answers nothing twice."""

import contextlib
import errno
import itertools
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

import vlmeval
from vlmeval import VlmevalError, api
from vlmeval.store.journal import Journal

import making
from making import read_json, read_jsonl
from serving import chat_server

ROW = st.tuples(st.integers(0, 9), st.sampled_from(["odd", "even"]))
FAULT = st.tuples(st.integers(0, 14), st.sampled_from([KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")]))
"""How many writes succeed, and what befalls the next."""


def parity(question):
    return "odd" if question[-1] in "13579" else "even"


class Folder(RuleBasedStateMachine):
    def __init__(self, url):
        super().__init__()
        self.url = url
        self.home = Path(tempfile.mkdtemp(dir="."))
        self.out = self.home / "run"
        self.rows = {"a": [(1, "odd"), (2, "odd"), (3, "odd")]}
        self.limit = None
        self.answered = set()
        self.finished = {}
        """The rows and the limit of each task whose score must stand in results.json."""

    def evaluate(self, out, names, **options):
        files = []
        for name in names:
            rows = [{"question": f"{name} {number}", "answer": answer} for number, answer in self.rows[name]]
            files.append(making.jsonl(self.home / f"{name}.jsonl", rows))
        options["columns"] = {"image": ""}  # Or rows that all ask the same would be refused for lack of a picture.
        return vlmeval.evaluate(self.url, files, out=out, limit=self.limit, progress=False, **options)

    @contextlib.contextmanager
    def watching(self, fault):
        writes = itertools.count()
        repeated = set()
        add, rename = Journal.add, Path.replace

        def may_fail():
            if fault and next(writes) == fault[0]:
                raise fault[1]

        def adding(journal, key, response):
            may_fail()
            add(journal, key, response)
            repeated.update(self.answered & {key})
            self.answered.add(key)

        with pytest.MonkeyPatch.context() as patch, contextlib.suppress(*([type(fault[1])] if fault else [])):
            patch.setattr(Journal, "add", adding)
            patch.setattr(Path, "replace", lambda *paths: may_fail() or rename(*paths))
            yield
        assert not repeated

    def attempt(self, names, fault, **options):
        """Whether it came to its end."""
        for name in names:
            if self.finished.get(name) != (self.rows[name], self.limit):
                self.finished.pop(name, None)
        ended = False
        with self.watching(fault):
            assert self.evaluate(self.out, names, **options).ok
            self.finished |= {name: (list(self.rows[name]), self.limit) for name in names}
            ended = True
        return ended

    @rule(fault=st.none() | FAULT, only_last=st.booleans())
    def run(self, fault, only_last):
        self.attempt(list(self.rows)[-1:] if only_last else list(self.rows), fault)

    @rule(faults=st.lists(FAULT, max_size=3))
    def overwrite_until_done(self, faults):
        self.answered.clear()
        self.finished.clear()
        assert any(self.attempt(list(self.rows), fault, overwrite=True) for fault in [*faults, None])

    @rule(task=st.integers(0, 2), at=st.integers(0, 4), removed=st.integers(0, 1), added=st.lists(ROW, max_size=2))
    def edit_the_data(self, task, at, removed, added):
        name = list(self.rows)[task % len(self.rows)]
        rows = self.rows[name]
        self.rows[name] = [*rows[:at], *added, *rows[at + removed :]] or rows

    @rule(limit=st.none() | st.integers(1, 4))
    def change_the_limit(self, limit):
        self.limit = limit

    @precondition(lambda self: len(self.rows) < 3)
    @rule(rows=st.lists(ROW, min_size=1, max_size=3))
    def add_a_task(self, rows):
        self.rows["abc"[len(self.rows)]] = rows

    @precondition(lambda self: (self.out / "journal/run.json").exists())
    @rule(fault=st.none() | FAULT)
    def rebuild(self, fault):
        with self.watching(fault):
            try:
                api.rebuild(self.out)
            except VlmevalError as error:  # Between writing a task's items and its header.
                assert "own command restores it" in str(error)

    @invariant()
    def finished_tasks_keep_their_scores(self):
        for name, (rows, limit) in self.finished.items():
            right = [answer == parity(str(number)) for number, answer in rows[:limit]]
            entry = read_json(self.out / "results.json")["tasks"][name]
            assert entry["metrics"]["exact_match"]["value"] == pytest.approx(sum(right) / len(right))

    def teardown(self):
        assert self.attempt(list(self.rows), None)
        self.evaluate(self.home / "clean", self.rows)
        assert all_but_timing(self.out) == all_but_timing(self.home / "clean")


def all_but_timing(folder):
    entries = read_json(folder / "results.json")["tasks"].items()
    return {name: [entry | {"execution": 0}, read_jsonl(folder / f"samples/{name}.jsonl")] for name, entry in entries}


def test_any_history_ends_as_a_clean_run():
    with chat_server(lambda question, _: parity(question)) as url:
        run_state_machine_as_test(lambda: Folder(url), settings=settings(max_examples=40, stateful_step_count=12))
