"""Tells a credential from what only stands in for one. It works offline."""

import re
import warnings
from pathlib import Path
from typing import NamedTuple

from ccsync.files.private import cache_folder, private_folder

_OWN_RULES = "ccsync."
_STAND_IN = re.compile(
    r"(?i)example|placeholder|change[_-]?(me|this|it)|your[_ -]|dummy|sample|redacted|masked|replace|insert|fake|todo"
    r"|x{4}|\*{3}|\.{3}|…|123456|abcdef|^test[_-]|[_-]here$"
    r"|^(my|the|some|new|old|test|dev|top|super|not?)?[_ -]?(pass(word|wd)?|secret|token)"
)
_STAND_IN_IN_URL = re.compile(
    r"(?i)(^|:)(pass(word|wd)?|pwd?|secret|postgres|root|admin|guest|\*+|x+|\$\{?\w+\}?|<\w+>|\{+\w+\}+)(@|$)"
)
# A variable, a template, a path, an address, a colour, or a piece of a program.
_REFERENCE = re.compile(
    r"^[$%<{\[(~/\\&*@^]|^\.\.?/|\$\{|\{\{|%[s(]|://|^#[0-9A-Fa-f]{3,8}\W*$|^0[xX][0-9A-Fa-f]{1,16}\W*$|^\d\*"
    r"|^[A-Za-z_][\w.?]*[(\[<]|^[A-Za-z_]\w*([?!]?\.[A-Za-z_$][\w$]*)+(\W*$|[(\[,;)}|&?])|\|\||&&|=>|==[^=]"
    r"|^[a-z]+(Password|Token|Secret)\d\W*$"
    r"|^[A-Z_0-9]+_[A-Z_0-9]*\W*$|^[a-z]+\d{0,2}([_-][a-z]+\d{0,2})*_[a-z]+\d{0,2}\W*$"
)
_WORD = (
    r"(?i:base|u?int|utf-?|sha|float)(8|16|32|64|256|512)|OAuth2?"
    r"|[A-Z]?[a-z]{2,}+|(?>[A-Z]{2,}(?![a-z]))|A[st]|By|I[dfns]|O[fnr]|To|Up|[aAI]\b"
)
_WORDS = re.compile(rf"[\W_]*+(?:(?>{_WORD})[\W_]*+)++[A-Z]?\W*")
# The rules for places where no program has a word, so that a passphrase of words counts.
_OF_PLAIN_TEXT = ("ccsync.variable", "ccsync.url", "ccsync.passphrase")
# A thinking block's signature or a picture is random, so now and then a piece of it looks like a service's key.
_BASE64_LENGTH = 64
_BASE64_RUN = re.compile(rb"(?=.*[a-z])(?=.*[A-Z])(?=.*\d)[A-Za-z0-9+/]{%d}" % _BASE64_LENGTH)
_PASSPHRASE_LENGTH = 12
_LONGEST_KIND = 40


class Credential(NamedTuple):
    kind: str
    value: str
    offset: int


class Detector:
    """Kingfisher's rules for the keys of known services, and ccsync's own in `credentials.yml`."""

    def __init__(self) -> None:
        from kingfisher_sdk import Rules, Scanner

        warnings.filterwarnings("ignore", ".*invalid (octal )?escape", DeprecationWarning)  # those stay as they are
        rules = Rules([Path(__file__).with_suffix(".yml")], cache_dir=private_folder(cache_folder() / "rules"))
        self._scanner = Scanner(rules, base64=False)

    def find(self, data: bytes) -> list[Credential]:
        """Returns each credential once, under the name of its service if a rule knows that."""
        found: dict[tuple[int, str], Credential] = {}
        for each in sorted(self._scanner.scan(data), key=lambda each: each.rule_id.startswith(_OWN_RULES)):
            value, offset = each.secret.strip(), each.location["start_offset"]
            is_in_base64 = _BASE64_RUN.fullmatch(data[max(offset - _BASE64_LENGTH, 0) : offset])
            if each.visible and not is_in_base64 and _may_be_real(value, each.rule_id):
                found.setdefault((offset, value), Credential(_kind(each.rule_name, each.rule_id), value, offset))
        return list(found.values())


def _kind(name: str, rule: str) -> str:
    """Some rules have a whole sentence for a name."""
    return rule.partition(".")[2] if name.endswith(".") or len(name) > _LONGEST_KIND else name


def _may_be_real(value: str, rule: str) -> bool:
    if not rule.startswith(_OWN_RULES):
        return not _STAND_IN_IN_URL.search(value)
    if _STAND_IN.search(value[:60]):
        return False
    if rule.startswith("ccsync.shaped"):
        return not (value.islower() or value.isupper())
    if _REFERENCE.search(value):
        return False
    if rule in _OF_PLAIN_TEXT:
        return not _WORDS.fullmatch(value) or (len(value) >= _PASSPHRASE_LENGTH and value[-1].isalpha())
    return not _WORDS.fullmatch(value) and " " not in value and not value.replace(".", "").isdigit()
