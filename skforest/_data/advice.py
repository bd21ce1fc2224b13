"""The signs that a file or a column's text was misread, and what to tell the user."""

import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

# The share of levels that must show a sign. Lower also flags grades like 1, 2, "3+".
SUSPECT_SHARE = 0.75
# Free text is at least this many different cells, most of which are unlike any other...
MIN_FREE_TEXTS = 20
# ...with this many words on average. Fewer would also flag the names of people and places.
FREE_TEXT_WORDS = 3
# Cells with this many words are sentences, however often they repeat.
SENTENCE_WORDS = 8
SEPARATORS = ";\t|,"
READ_AS_NUMBERS = (
    "Convert it to numbers, for example with decimal=, thousands= or na_values= in read_csv, or "
    "with skiprows= if there are lines above or just below the header."
)

# Chinese and Japanese have no spaces, and about two characters to a word.
_WORD = re.compile(r"[\u3040-\u9fff]{1,2}|[^\s\u3040-\u9fff]+")
_NUMBER = re.compile(
    r"[\s'=\"(]*[-+\u2212]?\s*[$€£¥]?\s*[-+\u2212]?([.,]?\d[\d.,'\u2019_\s]*([eE][-+]?\d+)?|inf)"
    r"\s*[-%$€£¥]?[\s\")]*"
)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_CLOCK = r"\d{1,2}:\d\d[\d:.,]*\s*([ap]m)?\s*(z|utc|[-+][\d:]+)?"
_DATE = re.compile(
    rf"\s*((\w+,\s+)?(\d{{1,4}}[-/.]\s?\d{{1,2}}[-/.]\s?\d{{1,4}}"
    rf"|\d{{1,2}}\w{{0,2}}[-/.\s]+{_MONTH}[-/,\s]+\d{{2,4}}"
    rf"|{_MONTH}\s+\d{{1,2}}\w{{0,2}},?\s+\d{{2,4}})([t,\s]+{_CLOCK})?|{_CLOCK})\s*",
    re.IGNORECASE,
)


def read_as_text(name: object) -> str:
    """How to keep read_csv from guessing the type of one column."""
    return (
        f"read it with dtype={{{name!r}: str}} from the start (a bare dtype=str makes every "
        "column text), and list it in categorical_features."
    )


def odd_one_out(levels: Iterable[str]) -> str:
    """The text that most likely kept a column from being parsed as numbers."""

    def parses(text: str) -> bool:
        try:
            float(text)
        except ValueError:
            return False
        return True

    return min(levels, key=lambda text: (parses(text), text))


def misread(levels: list[str], name: object, are_distinct: bool) -> str | None:
    """Why these levels may not be categories. `are_distinct` if few rows share a level."""
    levels = [level[:400] for level in levels if level.strip()]
    if not levels:
        return "its cells hold only spaces. Read it with skipinitialspace=True."
    enough = SUSPECT_SHARE * len(levels)
    for separator in SEPARATORS:
        if separator in str(name) and sum(separator in level for level in levels) >= enough:
            return _whole_lines(levels, separator)
    dates = [level for level in levels if _DATE.fullmatch(level[:80])]
    if len(dates) >= enough:
        return (
            f"its values look like dates or times, such as {dates[0]!r}. Parse them first, for "
            "example with parse_dates= and date_format= in read_csv."
        )
    if sum(bool(_NUMBER.fullmatch(level[:80])) for level in levels) >= enough:
        return (
            f"nearly all its values read as numbers (see {odd_one_out(levels)!r}). "
            + READ_AS_NUMBERS
        )
    if len(levels) < MIN_FREE_TEXTS:
        return None
    for separator in SEPARATORS if are_distinct else "":
        n_separators, n_levels = Counter(lv.count(separator) for lv in levels).most_common(1)[0]
        if n_separators > 1 and n_levels >= enough:
            return _whole_lines(levels, separator)
    n_words = sum(len(_WORD.findall(level)) for level in levels) / len(levels)
    if n_words >= (FREE_TEXT_WORDS if are_distinct else SENTENCE_WORDS):
        return (
            f"it looks like free text, such as {levels[0][:60]!r}, and a text that does not come "
            "again teaches nothing. Drop it, or turn it into numbers with TfidfVectorizer or "
            "HashingVectorizer. If each cell is a whole line of a file, pass sep= to read_csv."
        )
    return None


def _whole_lines(levels: list[str], separator: str) -> str:
    example = next(level for level in levels if separator in level)
    return (
        f"its cells look like whole lines of a file, such as {example[:60]!r}. Read the file with "
        f"sep={separator!r}."
    )


def padded(levels: list[str], known: Container[Any]) -> str | None:
    """Why some of these levels may be others, or known ones, with spaces around them."""
    spaced = [level for level in levels if level != level.strip()]
    others = set(levels) if spaced else set()
    for level in spaced:
        bare = level.strip()
        if not bare or bare in others or bare in known:
            return f"{level!r} differs from {bare!r} only by spaces. Strip them first."
    return None


def other_spellings(level: Any) -> list[str]:
    """The likeliest ways in which the same level was written when it was learnt."""
    if not isinstance(level, str):
        return []
    bare = level.strip()
    return [bare, bare.lower(), bare.upper(), bare.title(), bare.capitalize()]


@contextmanager
def reading(what: str, errors: Any) -> Iterator[None]:
    """Report a library's `errors` as one about the caller's data."""
    try:
        yield
    except (FileNotFoundError, PermissionError, MemoryError):
        raise
    except errors as error:
        raise ValueError(
            f"{what} cannot be read: {error}\nIf a file is not damaged but a column changes its "
            "type on the way, give the dataset a schema= with the type to read."
        ) from error
