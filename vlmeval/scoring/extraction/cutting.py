"""The first step: remove a reply's markup, and cut away what is not its answer."""

import bisect
import functools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from vlmeval.records import PICTURE_MARK
from vlmeval.scoring.extraction.result import NOTHING, Extraction
from vlmeval.scoring.extraction.text import CJK, content_words, fold
from vlmeval.scoring.extraction.words import ANY, pattern

_REPEATS = 3
_MOST_PASSAGES = 4
_SHORTEST_LOOP = 20  # Characters, for all of its repeats together. "No, no, no." is not a loop.

_MARKUP = (
    r"(?<![\d)*])(?<![\d)] )\*{1,3}|\*{1,3}(?!\*| ?[\d($])"  # Emphasis, but not the star of 3 * 4.
    r"|(?<![A-Za-z0-9])_{1,3}|_{1,3}(?![A-Za-z0-9])|[`$\r\u200b\ufeff]"
    r"|\\[()\[\],;!]|\\(?=[%$])|\\(?:text|math)(?:bf|rm|it)?(?=\{)|\\(?:left|right)(?![a-z])|\{(?=,\})|(?<=\{,)\}"
    r"|</?(?:b|i|u|p|em|strong|span|code|eoe)>|<<[^<>]{0,60}>>|\^(?:\\circ|\{\\circ\})"
)
_EDITS = re.compile(rf"(?P<markup>{_MARKUP})|(?P<space>\s{{2,}}|[^\S\n ])|.[\u0300-\u036f]+|[^\x00-\x7f{CJK}。、]")
END_OF_TURN = re.compile(r"</s>|<\|\w{1,20}\|>|<eo[as]>|</answer>|<end_of_turn>|\nuser\n")
_OPENS_CHAT = pattern(
    r"\s*(?:<[|｜]|<s>|<bos>|<start_of_turn>|\[INST\]|(?:#+ )?(?:system|user|human|instruction|用户)[:：\n]"
    r"|You are |你是一|A chat between|Below is an instruction)"
)
_ROLE = pattern(
    r"(?P<user>\b(?:user|human)(?:[:\n]|\|>|<\|)|用户[:：])"
    r"|assistant(?:[:\n]|[|｜]>|<\|end_header_id\|>)|(?:\n|<start_of_turn>)model\n|\[/INST\]|### Response:|助手[:：]"
)
_GREETINGS = pattern(rf"(?:[\s#>]*{ANY.greeting}(?: ?(?:[,!:。\n]|\.(?!\d))+|$))*\s*")
_QUESTION_LABEL = rf"[ #【\[]{{0,5}}{ANY.question_label} ?\d{{0,3}} ?[:】\]]"
_LABEL_HERE = pattern(f"(?P<label>{_QUESTION_LABEL})")
_ASKING = re.compile(r"\?|\( ?\)")
_NEXT_QUESTION = pattern(
    rf"(?P<label>(?:^|(?<=[\n.!。])|(?= (?-i:Question):)){_QUESTION_LABEL})"
    # With no label, a line that asks is known by the options or the answer after it.
    r"|(?<=\n)[^\n]{2,300}(?:\?|\( ?\))(?=\n(?:\(?A[.):、]|answer ?:|答案?:))"
)
_STUTTER = re.compile(r"([^\W\d]{1,4}?)\1+(?=\1(?:[\n.。!<]|\s*\Z))")
"""All but the last of `CCCCCC`."""


@dataclass(frozen=True)
class Passage:
    """The part of a reply that may hold its answer, folded and without markup."""

    text: str
    question: str
    """Folded too. Empty if it is not known."""
    _start: int
    _edits: list[tuple[int, int]]
    """After each edit: the place in the cleaned reply, and in the reply itself."""

    def place_in_reply(self, start: int, end: int) -> tuple[int, int]:
        def place(at: int) -> int:
            at += self._start
            cleaned, original = self._edits[bisect.bisect_right(self._edits, at, key=lambda edit: edit[0]) - 1]
            return original + at - cleaned

        return place(start), place(end - 1) + 1


@functools.lru_cache(maxsize=256)
def whole(reply: str) -> Passage:
    """Without its markup, and with nothing cut."""
    text, edits = _clean(reply)
    return Passage(text, "", 0, edits)


def read_answer(reply: str, question: str, read: Callable[[Passage], Extraction]) -> Extraction:
    """What `read` finds before any next question. If it finds nothing, that may only be the real one again."""
    for passage in _passages(without_prompt(reply, question), _clean_question(question)):
        extraction = read(passage)
        if extraction != NOTHING:
            return extraction
    return NOTHING


def without_prompt(reply: str, question: str) -> str:
    """Of a chat that was decoded whole, the turn that answers the question. Spaces keep its place in the reply."""
    question = question.replace(PICTURE_MARK, "").strip()
    echo = question if question in reply else max(question.split("\n"), key=len)
    before, found, _ = reply.partition(echo) if echo else ("", "", "")
    role = _ROLE.search(reply, len(before + found)) if found else None
    if role is None or role["user"]:
        return reply
    if before.strip() and not _OPENS_CHAT.match(before):  # It has answered, and made up the rest.
        made_up = _ROLE.search(before)
        return reply[: made_up.start()] if made_up and made_up["user"] else reply
    return " " * role.end() + END_OF_TURN.split(reply[role.end() :])[0]


def _passages(reply: str, question: str) -> Iterator[Passage]:
    text, edits = _clean(reply)
    start = _skip(_GREETINGS, text, 0)
    turn_end = END_OF_TURN.search(text, start + 1)
    end = turn_end.start() if turn_end else len(text)
    for _ in range(_MOST_PASSAGES):
        start = _skip(_GREETINGS, text, _after_echo(text, start, question))
        start = _skip(_STUTTER, text, start)
        found = _LABEL_HERE.match(text, start, end) or _NEXT_QUESTION.search(text, start, end)
        yield Passage(_without_loop(text[start : found.start() if found else end]), question, start, edits)
        if found is None:
            return
        start = found.end("label") if found["label"] else found.start()
        start = _skip(re.compile(r"\s*"), text, start)
        line = text[start:end].partition("\n")[0]
        if _ASKING.search(line):
            if not _is_about(line, question):
                return
            start += len(line) if line.endswith(("?", ")")) else len(line.partition("?")[0]) + 1


def _is_about(line: str, question: str) -> bool:
    """Whether a question in the reply is the real one, in other words. If that is not known, it may be."""
    own = set(content_words(pattern(ANY.question_word).sub(" ", line.partition("?")[0])))
    shared = own & set(content_words(question))
    return not question or 2 * len(shared) >= len(own) > 0


@functools.lru_cache(maxsize=64)  # Each step of one reading wants it.
def asked(question: str) -> str:
    """The sentence that asks, without the options and instructions around it."""
    first, mark, _ = question.partition("?")
    return re.split(r"\n|[.。!] ?(?=\D)", first)[-1].strip() if mark else question.partition("\n")[0]


def _clean(reply: str) -> tuple[str, list[tuple[int, int]]]:
    parts = []
    edits = [(0, 0)]
    for found in _EDITS.finditer(reply):
        cleaned, original = edits[-1]
        kept = reply[original : found.start()]
        if found["markup"]:
            replacement = ""
        elif found["space"]:
            replacement = "\n" if "\n" in found[0] else " "
        else:
            replacement = fold(found[0])
        parts += [kept, replacement]
        edits.append((cleaned + len(kept) + len(replacement), found.end()))
    return "".join(parts) + reply[edits[-1][1] :], edits


@functools.lru_cache(maxsize=64)
def _clean_question(question: str) -> str:
    text = _clean(question.replace(PICTURE_MARK, ""))[0].strip()
    label = _LABEL_HERE.match(text)
    return text[label.end() :].lstrip() if label else text


def _after_echo(text: str, start: int, question: str) -> int:
    """Past those lines of the question that the text repeats from here."""
    for line in (asked(question) + "?", *question.splitlines()):
        words = line.rstrip("? ")
        if words and text[start : start + len(words)].casefold() == words.casefold():
            end = _skip(re.compile(r"[?\s]*"), text, start + len(words))
            is_option = re.match(r"\(?[A-Z][.):、]", line)  # To repeat one is to choose it.
            # 图中有猫 is no echo of 图中有猫? but its answer, and 3 + 4 = 7 is none of 3 + 4.
            ends_alike = "?" in text[start + len(words) : end] or words.endswith(("吗", ".", "。"))
            if ends_alike and not is_option:
                start = end
    return start


def _skip(what: re.Pattern[str], text: str, start: int) -> int:
    found = what.match(text, start)
    return found.end() if found else start


def _without_loop(text: str) -> str:
    """With a stretch that repeats to the end said only once: `12, 12, 12, 1` is then no rival of 12."""
    text = text.rstrip()
    length, period = _loop(text)
    if not length or text[-period:].isdigit():  # A long number is no loop.
        return text
    # Up to the end of a word, so that the cut makes no new one.
    end = len(text) - length + period
    return text[: _skip(re.compile(r"[A-Za-z0-9]*"), text, end) if re.search(r"\W", text[-period:]) else end]


def loops(text: str) -> bool:
    """Whether the text ends in one stretch that is said three times or more, the last perhaps cut short."""
    return _loop(text.rstrip())[0] > 0


def _loop(text: str) -> tuple[int, int]:
    """The length of the longest such ending, and of its stretch. Both are 0 if there is none."""
    # Read backwards, a loop is a beginning that overlaps itself. "abcabcab" begins and ends with "abcab", so it
    # repeats every 8 - 5 = 3 letters. Knuth, Morris and Pratt's table gives that overlap for each beginning.
    backwards = text.rstrip("\ufffd")[::-1]  # A token limit may cut a character in two.
    if len(backwards) < _SHORTEST_LOOP:
        return 0, 0
    overlaps = [0] * len(backwards)
    longest = (0, 0)
    for end in range(1, len(backwards)):
        overlap = overlaps[end - 1]
        while overlap and backwards[end] != backwards[overlap]:
            overlap = overlaps[overlap - 1]
        if backwards[end] == backwards[overlap]:
            overlap += 1
        overlaps[end] = overlap
        length = end + 1
        if length >= max(_SHORTEST_LOOP, _REPEATS * (length - overlap)):
            longest = (length + len(text) - len(backwards), length - overlap)
    return longest
