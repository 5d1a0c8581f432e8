"""`--template`: a text with its variable parts as `<*>`.

It is a pure function of the text, so windows, runners and reruns agree. Stored items were made by
these rules: to change one is to split the counts of an OUTPUT that goes on.
"""

import pyarrow as pa
import pyarrow.compute as pc

from mfi_core.inputs.values import Distinct, distinct

_LONGEST = 1000  # characters of a text that are looked at
_V = "\x01"  # stands for a variable part, until the end
_PART = r"""[^\s,;:=()\[\]{}<>"'`|]"""  # of a word
_END = r"""[^\s,;:=()\[\]{}<>"'`|.!?]"""  # a word's last, which is not the end of a sentence
_WORD = rf"{_PART}*{_END}"
_DATE_NAMES = "Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec"
_UNITS = r"[kmgtp]i?b|b|bytes?|[mnuµ]?s|(?:milli|micro|nano|m)?sec(?:ond)?s?|min(?:ute)?s?|hours?"

# In order. The texts are made distinct again after each stage, so the later ones see far fewer.
_STAGES = (
    [(r"[\r\n](?s:.*)|\x1b\[[\d;]*m|\x01", ""), (r"[a-f]*\d[\da-f]*", "0")],
    [
        (r"\.\.\.+", " ... "),
        # Quoted text, but for the verb of a request. An apostrophe inside a word opens none.
        (r'"([A-Z]+) [^"]* HTTP/[0.]+"', rf"\1 {_V}"),
        (r'"(?:[^"\\]|\\.)*"', f'"{_V}"'),
        (r"(^|\W)['`][^']*'(\W|$)", rf"\1'{_V}'\2"),
        # URLs, Windows' paths, hardware and IPv6 addresses, and hexadecimal with no digit.
        (
            r"""\b[a-zA-Z][\w+]*://[^\s"'<>)\]]*[^\s"'<>)\].,:;]|\b[A-Z]:\\[^\s"',;)\]]*"""
            r"|\b[\da-fA-F]{1,4}(?:::?[\da-fA-F]{1,4}){2,}\b|\b[a-fA-F]{7,}\b",
            _V,
        ),
        # An exception, a constant or a method says what happened, unlike other names with dots.
        (r"\b(?:[a-z]\w*\.)+([A-Z]\w*(?:Exception|Error)\b|[A-Z]+_[A-Z_]+\b|\w+\(\))", r"\1"),
        # A word with a digit.
        (rf"{_PART}*[0{_V}](?:{_WORD})?", _V),
    ],
    [
        # Paths, mail addresses, and the names of hosts, packages and files.
        (rf"(^|[^\w.~/-])[.~]*/(?:{_WORD})?", rf"\1{_V}"),
        (
            rf"{_PART}*(?:[/\\]{_PART}+[/\\]|\w@\w|\w\.[\w-]+\.\w)(?:{_WORD})?"
            rf"|{_PART}*\w\.[a-z]{{2,4}}\b",
            _V,
        ),
        (rf"\b(?:(?:{_DATE_NAMES}),? +)+{_V}|\b(?i:true|false|null)\b", _V),
        (rf"{_V} (?:{_DATE_NAMES}|[AP]M|UTC|GMT|[A-Z]{{1,2}}[SD]T)\b", _V),
        (rf"(?i)[<>~]?{_V} ?(?:{_UNITS})\b", _V),
        # What is assigned, who did it, and where: `mode=fast`, `for user ann`, `db:5432`.
        (rf"(\w=| = ){_WORD}", rf"\1{_V}"),
        (
            rf"(?i)\b(user(?:name)?:? +|account:? +){_WORD}"
            r"( *$|[,;:.]| +[(\[]| (?:from|by|on|at|in|to|with|for|is|was|has|not|\w+ed)\b)",
            rf"\1{_V}\2",
        ),
        (rf"\bfor {_WORD} from {_V}", f"for {_V} from {_V}"),
        (rf"\b(to|from|on|at|host|server) [a-z][\w-]*:{_V}", rf"\1 {_V}"),
        # Variable parts that stand together are one, however many there are.
        (r"\s+", " "),
        (rf"{_V}(?:[ ,;:/\\|*+-]*(?:{_V}|\([ ,:{_V}]*\)|\[[ ,:{_V}]*\]|\{{{_V}\}}))+", _V),
        (rf"""(["']{_V}["'])(?:,? ?["']{_V}["'])+""", r"\1"),
        (r"^ | $", ""),
        (_V, "<*>"),
    ],
)


def templates(texts: Distinct) -> pa.Array:
    """For each row, the template of its text's first line."""
    codes, values = texts.codes, pc.utf8_slice_codeunits(texts.values, 0, _LONGEST)
    for stage in _STAGES:
        for pattern, replacement in stage:
            values = pc.replace_substring_regex(values, pattern, replacement)
        merged, values = distinct(values)
        codes = merged[codes]
    return values.take(codes)
