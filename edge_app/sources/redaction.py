"""Keeping camera passwords out of messages."""

import re
from urllib.parse import quote, unquote

_MASK = "***"
_NAMES = r"[\w-]{0,32}(?:password|passwd|passphrase|pass|pwd|pw|token|secret|key|auth)"
_PATTERNS = (
    # To the last @, since people leave @, /, # and spaces in a password unescaped.
    re.compile(r"^\w+://[^:/\s]*:(.+)@"),
    re.compile(r"://[^:/\s]*:((?:(?!://| ! ).)+)@"),
    # A URL whose scheme was mistyped or left out, and which was then taken for a file.
    re.compile(r"(?<![^/\s])[^:/\s]+:(?!//)([^/\s]+)@"),
    # A GStreamer property, then a URL's query or path.
    re.compile(rf"""\s{_NAMES}\s*=\s*("(?:\\.|[^"\\])*"|'[^']*'|[^\s"']\S*)""", re.IGNORECASE),
    re.compile(rf"""[?&;/_]{_NAMES}=([^\s&;"']+)""", re.IGNORECASE),
)
_SHORTEST_ALONE = 4  # masking a shorter one wherever it occurs would garble the message


def redact(text: str, address: str = "") -> str:
    """Mask whatever looks like a password in `text`, and those of `address` in any position."""
    found = {match.strip("\"'") for pattern in _PATTERNS for match in pattern.findall(address)}
    forms = {form for secret in found for form in (secret, unquote(secret), quote(secret, ""))}
    for form in sorted(forms, key=len, reverse=True):
        if len(form) >= _SHORTEST_ALONE:
            text = text.replace(form, _MASK)
    for pattern in _PATTERNS:
        text = pattern.sub(_mask, text)
    return text


def _mask(match: re.Match[str]) -> str:
    text = match.string
    return text[match.start() : match.start(1)] + _MASK + text[match.end(1) : match.end()]
