"""A line that is too long to translate whole: where to part it, and how to join the translations."""

from collections.abc import Iterable

import regex

# For what sentencex leaves whole, such as a long quotation. The best comes first.
_BOUNDARIES = [
    regex.compile(each) for each in (r"[\p{Sentence_Terminal}។།]\s|[。！？]", r"\s", r".(?!\p{M})")
]
# Chinese and Japanese put no space after a sentence. Thai and its neighbours do.
_NO_SPACE_AFTER = regex.compile(r"(?r)[\p{Han}\p{Hiragana}\p{Katakana}ー、。！-･][”’」』]*$")


def split_line(line: str) -> list[str]:
    """Its sentences or, if it is one, its halves."""
    import sentencex

    sentences = sentencex.segment(
        "en", line
    )  # the language chooses abbreviations, not the marks that end one
    if len(sentences) > 1:
        return sentences
    middle, margin = len(line) // 2, max(len(line) // 4, 1)
    for boundary in _BOUNDARIES:
        if ends := [match.end() for match in boundary.finditer(line, margin, len(line) - margin)]:
            middle = min(ends, key=lambda end: abs(end - len(line) // 2))
            break
    return [line[:middle], line[middle:]]


def join_parts(parts: Iterable[str]) -> str:
    spaced = (part if _NO_SPACE_AFTER.match(part) else f"{part} " for part in parts if part)
    return "".join(spaced).removesuffix(" ")
