"""Text on its way to a terminal or a log. Topics, keys and values must not move the cursor or forge a line."""

import logging
import re
import sys
import time

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_CONTROL_BUT_LAYOUT = re.compile(rf"(?![\n\t]){_CONTROL.pattern}")


def one_line(text: str) -> str:
    return _CONTROL.sub(_escape, text)


def many_lines(text: str) -> str:
    return _CONTROL_BUT_LAYOUT.sub(_escape, text.replace("\r\n", "\n"))


def _escape(match: re.Match[str]) -> str:
    """As JSON spells it, so that escaped JSON is still the same JSON."""
    return {"\n": r"\n", "\r": r"\r", "\t": r"\t"}.get(match[0]) or f"\\u{ord(match[0]):04x}"


class _Formatter(logging.Formatter):
    converter = staticmethod(time.gmtime)

    def formatMessage(self, record: logging.LogRecord) -> str:
        return one_line(super().formatMessage(record))

    def format(self, record: logging.LogRecord) -> str:
        return many_lines(super().format(record))


def start_logging(process: str) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter(f"%(asctime)s {process} %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%SZ"))
    logging.basicConfig(level=logging.INFO, handlers=[handler])
