"""A check for each of IFEval's 25 kinds of instruction. Its arguments have the names that the data gives them.

They keep the published rules, quirks included, with one exception: asked to count `#` or `!`, the published scorer
counts a random letter, and we count that character.
"""

import functools
import json
import re
from collections.abc import Callable
from typing import Any

_POSTSCRIPTS = {"P.S.": r"p\.\s?s\.", "P.P.S": r"p\.\s?p\.\s?s"}
_FENCES = ("```json", "```Json", "```JSON", "```")
# About as NLTK cuts words: `U.S.`, `AND/OR` and `WELL-KNOWN` are one each, and `I'M` is two.
_WORD = re.compile(r"\w+(?:[-./]\w+)*")


def _stands(count: int, relation: str, bound: int) -> bool:
    return {"less than": count < bound, "at least": count >= bound}[relation]


@functools.cache
def _detectors() -> Any:
    """Our own factory, as langdetect samples, and its shared one would take a seed for the whole process."""
    from langdetect.detector_factory import PROFILES_DIRECTORY, DetectorFactory

    factory = DetectorFactory()
    factory.load_profile(PROFILES_DIRECTORY)
    factory.set_seed(0)
    return factory


def response_language(text: str, language: str) -> bool:
    """A text in which no language can be found passes."""
    from langdetect import LangDetectException

    detector = _detectors().create()
    detector.append(text)
    try:
        return bool(detector.detect() == language)
    except LangDetectException:
        return True


def existence(text: str, keywords: list[str]) -> bool:
    return all(re.search(keyword, text, re.IGNORECASE) for keyword in keywords)


def keyword_frequency(text: str, keyword: str, relation: str, frequency: int) -> bool:
    return _stands(len(re.findall(keyword.strip(), text, re.IGNORECASE)), relation, frequency)


def no_forbidden_words(text: str, forbidden_words: list[str]) -> bool:
    return not any(re.search(rf"\b{word}\b", text, re.IGNORECASE) for word in forbidden_words)


def letter_frequency(text: str, letter: str, let_relation: str, let_frequency: int) -> bool:
    return _stands(text.lower().count(letter.strip().lower()), let_relation, let_frequency)


def number_words(text: str, relation: str, num_words: int) -> bool:
    return _stands(len(re.findall(r"\w+", text)), relation, num_words)


def number_sentences(text: str, relation: str, num_sentences: int) -> bool:
    import punkt  # NLTK's splitter with its English model inside. NLTK itself would download that.

    return _stands(len(punkt.sent_tokenize(text)), relation, num_sentences)


def _parts(text: str, divider: str) -> list[str]:
    """Trimmed. There may be a divider at either end, but two with nothing between them leave no parts at all."""
    parts = [part.strip() for part in text.split(divider)]
    return [part for part in parts if part] if all(parts[1:-1]) else []


def number_paragraphs(text: str, num_paragraphs: int) -> bool:
    return len(_parts(text, "***")) == num_paragraphs


def nth_paragraph_first_word(text: str, num_paragraphs: int, nth_paragraph: int, first_word: str) -> bool:
    paragraphs = [paragraph.split() for paragraph in text.split("\n\n")]
    if sum(map(bool, paragraphs)) != num_paragraphs or nth_paragraph > num_paragraphs:
        return False
    words = paragraphs[nth_paragraph - 1]  # Here the blank ones count.
    if not words:
        return False
    unquoted = words[0].lstrip("'").lstrip('"')
    return re.split("[.,?!'\"]", unquoted)[0].lower() == first_word.lower()


def number_placeholders(text: str, num_placeholders: int) -> bool:
    return len(re.findall(r"\[.*?\]", text)) >= num_placeholders


def postscript(text: str, postscript_marker: str) -> bool:
    marker = postscript_marker.strip()
    return bool(re.search(_POSTSCRIPTS.get(marker, marker.lower()), text.lower()))


def number_bullet_lists(text: str, num_bullets: int) -> bool:
    """A rule of `---` is a bullet too."""
    starred = re.findall(r"^\s*\*[^*].*$", text, re.MULTILINE)
    dashed = re.findall(r"^\s*-.*$", text, re.MULTILINE)
    return len(starred) + len(dashed) == num_bullets


def constrained_response(text: str) -> bool:
    return any(f"My answer is {answer}." in text for answer in ("yes", "no", "maybe"))


def number_highlighted_sections(text: str, num_highlights: int) -> bool:
    highlights = re.findall(r"\*([^\n*]*)\*", text) + re.findall(r"\*\*([^\n*]*)\*\*", text)
    return sum(bool(highlight.strip()) for highlight in highlights) >= num_highlights


def multiple_sections(text: str, section_spliter: str, num_sections: int) -> bool:
    return len(re.findall(rf"{section_spliter.strip()}\s?\d+", text)) >= num_sections


def json_format(text: str) -> bool:
    bare = functools.reduce(str.removeprefix, _FENCES, text.strip()).removesuffix("```")
    try:
        json.loads(bare.strip())
    except (ValueError, RecursionError):
        return False
    return True


def title(text: str) -> bool:
    return any(found.lstrip("<").rstrip(">").strip() for found in re.findall(r"<<[^\n]+>>", text))


def two_responses(text: str) -> bool:
    parts = _parts(text, "******")
    return len(parts) == 2 and parts[0] != parts[1]


def repeat_prompt(text: str, prompt_to_repeat: str) -> bool:
    return text.strip().lower().startswith(prompt_to_repeat.strip().lower())


def end_checker(text: str, end_phrase: str) -> bool:
    return text.strip().strip('"').lower().endswith(end_phrase.strip().lower())


def quotation(text: str) -> bool:
    return bool(re.fullmatch(r'".*"', text.strip(), re.DOTALL))


def capital_word_frequency(text: str, capital_relation: str, capital_frequency: int) -> bool:
    return _stands(sum(word.isupper() for word in _WORD.findall(text)), capital_relation, capital_frequency)


def english_capital(text: str) -> bool:
    return text.isupper() and response_language(text, "en")


def english_lowercase(text: str) -> bool:
    return text.islower() and response_language(text, "en")


def no_comma(text: str) -> bool:
    return "," not in text


CHECKS: dict[str, Callable[..., bool]] = {
    "keywords:existence": existence,
    "keywords:frequency": keyword_frequency,
    "keywords:forbidden_words": no_forbidden_words,
    "keywords:letter_frequency": letter_frequency,
    "language:response_language": response_language,
    "length_constraints:number_words": number_words,
    "length_constraints:number_sentences": number_sentences,
    "length_constraints:number_paragraphs": number_paragraphs,
    "length_constraints:nth_paragraph_first_word": nth_paragraph_first_word,
    "detectable_content:number_placeholders": number_placeholders,
    "detectable_content:postscript": postscript,
    "detectable_format:number_bullet_lists": number_bullet_lists,
    "detectable_format:constrained_response": constrained_response,
    "detectable_format:number_highlighted_sections": number_highlighted_sections,
    "detectable_format:multiple_sections": multiple_sections,
    "detectable_format:json_format": json_format,
    "detectable_format:title": title,
    "combination:two_responses": two_responses,
    "combination:repeat_prompt": repeat_prompt,
    "startend:end_checker": end_checker,
    "startend:quotation": quotation,
    "change_case:capital_word_frequency": capital_word_frequency,
    "change_case:english_capital": english_capital,
    "change_case:english_lowercase": english_lowercase,
    "punctuation:no_comma": no_comma,
}
