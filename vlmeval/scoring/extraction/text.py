"""Plain forms of a text, and of a short answer."""

import functools
import re
import unicodedata

from vlmeval.scoring.extraction.words import ANY, NOT_A_KIND_OF_ITS_END, QUESTION_WORD, SINGULARS, SUFFIXES, pattern

CJK = "\u3400-\u9fff"
RAISED = "⁰¹²³⁴-⁹⁺⁻¼-¾"
"""Superscripts and fractions. Folded, 10² would be 102."""

_CHINESE = re.compile(f"[{CJK}]")
_NOT_RAISED = re.compile(f"[^{RAISED}]+")
_LEAD = pattern(
    r"^(?:(?:the )?(?:correct |right |final |best )?(?:answer|option|choice)(?: is|:)"
    r"|(?:正确)?答案(?:是|为|:)|【答案】|回答:)[: ]*"
)
NUMERALS = "零〇一二两三四五六七八九十百千万亿"

_FILLER = pattern(ANY.filler)
_FRAME = pattern(ANY.frame)
_CAPITALISED = r"(?:[A-Z][a-z]?\.(?= [A-Z])|[A-ZÀ-Þ][A-Za-zÀ-ɏ'-]*)"
_NAME = re.compile(
    rf"(?<![A-Za-z]){_CAPITALISED}(?:(?: (?:of|the|an?|with|to|for|in|on|de|da|van|von|&))* {_CAPITALISED})*"
    r"|《[^《》]+》"
)
_QUOTED = re.compile('["“]([^"“”]+)["”]')
_PRESENTS = pattern(r"\b(?:text|words?|letters?|numbers?|written|reads|says)\b|图[中片].{0,80}(?:文字|写)")


def fold(text: str) -> str:
    """Full-width forms as ASCII, and one form of each accent, apostrophe and minus."""
    if text.isascii():
        return text
    folded = _NOT_RAISED.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text)
    return folded.replace("’", "'").replace("−", "-")


def tidy(text: str) -> str:
    """Folded, without Markdown emphasis, and with single spaces."""
    return " ".join(fold(text).replace("**", "").replace("`", "").split())


def is_chinese(text: str) -> bool:
    return not text.isascii() and _CHINESE.search(text) is not None


def bare(text: str) -> str:
    """A short answer without its case, outer space and final punctuation."""
    tidied = tidy(text)
    return tidied.casefold().rstrip(" .,;:!?。、…") or tidied


def short_answer(reply: str) -> str:
    """A reply without its lead-in (`The answer is`), quotes and final punctuation."""
    text = _LEAD.sub("", bare(reply))
    quoted = re.fullmatch(r"""["“'](.+?)[.。]?["”']""", text)
    return quoted[1] if quoted else text


def transcript(reply: str) -> str:
    """The text that a reply says it has read, in the first sentence that quotes one: `The word is "EXIT".`"""
    text = tidy(reply)
    text = text.removeprefix('"') if text.count('"') % 2 else text  # A quotation that was opened and never closed.
    found = _QUOTED.search(text)
    if found is None:
        return reply
    before = re.split("[.。]", text[: found.start()])[-1]
    after = re.split("[.。]", text[found.end() :])[0]
    if found.start() == 0 and text[found.end() :] in ("", ".", "。"):
        return found[1]
    if not _PRESENTS.search(f"{before} {after}"):
        return reply
    rivals = [] if found[1].endswith((".", "。")) else _QUOTED.findall(after)
    return found[1] if set(map(bare, rivals)) <= {bare(found[1])} else reply


@functools.lru_cache(maxsize=8)
def chinese_words(text: str) -> list[tuple[int, int]]:
    """For each character, where its word begins and ends. 熊猫 is one word, and 黑 and 狗 may be two."""
    import rjieba

    spans: list[tuple[int, int]] = []
    # Only by its dictionary: guessing at unknown words would join a name to its neighbours.
    for word in rjieba.cut(re.sub(f"[^{CJK}]", ",", text), hmm=False):
        spans += [(len(spans), len(spans) + len(word))] * len(word)
    return spans


def word_spans(text: str) -> list[tuple[int, int]]:
    """Where each word stands, in either language."""
    spans: list[tuple[int, int]] = []
    for found in re.finditer(rf"([{CJK}]+)|\d+(?:[.,]\d+)+|[^\W{CJK}]+", text):
        spans += dict.fromkeys(chinese_words(text)[slice(*found.span())]) if found[1] else [found.span()]
    return spans


def is_whole_word(text: str, start: int, end: int, anywhere: bool = False) -> bool:
    """For Chinese, which has no spaces. 小猫 and 猫咪 are still a 猫, but 熊猫 and 猫头鹰 are not, and 十三 is no 三.

    With `anywhere` it may also begin a longer word, as the 油 of 油炸 does.
    """
    if not is_chinese(text[start:end]):
        return True
    word_start, word_end = chinese_words(text)[start]
    before, after = text[word_start:start], text[end:word_end]
    if text[start] in NUMERALS and (before or text[start - 1 : start] in tuple(f"{NUMERALS}第负")):
        return before in ("有", "是", "共")
    # Where it spans several words and its edges fall inside them, the dictionary has more likely erred.
    if word_end < end or not (before or after):
        return True
    if text[word_start:word_end] in NOT_A_KIND_OF_ITS_END or before.endswith(tuple("不没无非")):
        return False
    is_doubled = after == text[start:end]
    return anywhere or is_doubled or re.fullmatch(f"{SUFFIXES}?", after) is not None


def content_words(text: str) -> list[str]:
    """Those that say what it is about: a Chinese character as a word, and a plural as its singular."""
    return list(map(singular, re.findall(rf"[{CJK}]|[^\W{CJK}]+", _FILLER.sub(" ", text.casefold()))))


def singular(word: str) -> str:
    """Near enough to compare two words by."""
    stem = re.sub(r"(?<=[sxh])es$|(?<=\w\w[^su])s$", "", word)
    return SINGULARS.get(word) or re.sub(r"(?<=\w\w)(?:ie|y)$", "", stem)


def topic_words(text: str) -> list[str]:
    """Those that name things and deeds, as written. Unlike `content_words`, it keeps a Chinese word whole."""
    text = QUESTION_WORD.sub(" ", text)
    words = (text[start:end] for start, end in word_spans(text))
    return [word for word in words if not _FRAME.fullmatch(word)]


def names(text: str) -> list[tuple[int, int]]:
    """Where the proper names and titles stand. The first word of an English sentence looks like one."""
    spans = [found.span() for found in _NAME.finditer(text) if topic_words(found[0])]
    if is_chinese(text):
        import rjieba

        start = 0
        for word, kind in rjieba.tag(text):
            if kind[:2] in ("nr", "ns", "nt") and len(word) > 1:
                spans.append((start, start + len(word)))
            start += len(word)
    joined: list[tuple[int, int]] = []
    for start, end in sorted(spans):
        if joined and text[joined[-1][1] : start] in ("", "·"):
            start, end = joined[-1][0], max(joined.pop()[1], end)
        joined.append((start, end))
    return joined


def stem(word: str) -> str:
    """`opened` as `open`, near enough to see that a reply repeats its question."""
    return re.sub(r"(?<=\w\w)(?:ied|ed|ing|i?e)$", "", singular(word.casefold()))


def repeated(question: str, text: str) -> set[str]:
    """The question's topic words that the text has too."""
    stems = set(map(stem, topic_words(text)))
    # 出生 is one word in the question, and a part of 出生于 in its answer.
    return {word for word in topic_words(question) if stem(word) in stems or (is_chinese(word[1:]) and word in text)}


def without_echo(text: str, question: str) -> str:
    """Less the words at both ends that the question has. Each goes once: "Mexico City is the capital of Mexico"."""
    question = re.sub(r"(\w+) or (?:an? |the )?(\w+)|(?<=是)(\w{1,4})还是(\w{1,4})", " ", question)
    spans = word_spans(text)

    def echoed(order: list[tuple[int, int]], unused: list[str]) -> int:
        for count, (start, end) in enumerate(order):
            for word in map(stem, topic_words(text[start:end])):
                if word not in unused:
                    return count
                unused.remove(word)
        return len(order)

    unused = list(map(stem, topic_words(question)))
    if echoed(spans, unused.copy()) >= echoed(spans[::-1], unused.copy()):
        leading = echoed(spans, unused)
        trailing = echoed(spans[::-1], unused)
    else:
        trailing = echoed(spans[::-1], unused)
        leading = echoed(spans, unused)
    kept = spans[leading : len(spans) - trailing]
    return text[kept[0][0] : kept[-1][1]] if kept else ""


def is_caption(reply: str) -> bool:
    """Whether it opens as the description of a picture does."""
    return pattern(ANY.caption).match(tidy(reply)) is not None
