"""Findings as SARIF 2.1.0, which code-scanning services read. It is written as the findings come."""

import os
from typing import Any

from msgspec import json

from llmscope.schema.scan import KINDS
from llmscope.views.escapes import printable
from llmscope.views.formats import Format, as_dicts
from llmscope.views.rows import Columns

SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
LEVELS = {"low": "note", "medium": "warning", "high": "error"}
PROPERTIES = ("severity", "codepoints", "decoded", "model", "tokens")
LONGEST_QUOTE = 200  # characters of a message; the properties have everything


class Sarif(Format):
    unread: list[tuple[str, str]]  # paths that were not scanned, each with the reason
    _separator = b"\n"

    def start(self, meta: dict[str, object]) -> bytes:
        rules = [{"id": kind, "shortDescription": {"text": f"{text}."}} for kind, text in KINDS.items()]
        run = {
            "tool": {"driver": {"name": "llmscope", "version": meta["version"], "rules": rules}},
            "columnKind": "unicodeCodePoints",
            "newlineSequences": ["\r\n", "\n", "\r"],
            "properties": {"models": meta["models"], "settings": meta["settings"]},
        }
        opened = json.encode({"$schema": SCHEMA, "version": "2.1.0", "runs": [run]}).removesuffix(b"}]}")
        return opened + b',"results":['

    def rows(self, columns: Columns) -> bytes:
        rows = as_dicts(["path", "line", "column", "length", "kind", *PROPERTIES], columns)
        separator, self._separator = self._separator, b",\n"
        return separator + b",\n".join([json.encode(_result(row)) for row in rows])

    def end(self) -> bytes:
        notifications = [
            {"level": "error", "message": _message(reason), "locations": [_location(path)]}
            for path, reason in dict.fromkeys(self.unread)
        ]
        invocation = {"executionSuccessful": not notifications, "toolExecutionNotifications": notifications}
        return b'\n],"invocations":' + json.encode([invocation]) + b"}]}\n"


def _result(row: dict[str, Any]) -> dict[str, object]:
    quoted = row["decoded"] or row["codepoints"]
    quoted = quoted[:LONGEST_QUOTE] + "…" * (len(quoted) > LONGEST_QUOTE)
    region = {"startLine": row["line"], "startColumn": row["column"], "endColumn": row["column"] + row["length"]}
    return {
        "ruleId": row["kind"],
        "ruleIndex": list(KINDS).index(row["kind"]),
        "level": LEVELS[row["severity"]],
        "message": _message(f"{KINDS[row['kind']]}: {quoted}"),
        "locations": [_location(row["path"], region=region)],
        "properties": {name: row[name] for name in PROPERTIES if row[name] is not None},
    }


def _message(text: str) -> dict[str, str]:
    """Brackets would make a link out of hidden text, and braces a placeholder."""
    return {"text": printable(text).translate(str.maketrans({"[": "\\[", "]": "\\]", "{": "{{", "}": "}}"}))}


def _location(path: str, **more: object) -> dict[str, object]:
    from pathlib import Path
    from urllib.parse import quote

    uri = "stdin" if path == "-" else Path(path).as_uri() if os.path.isabs(path) else quote(Path(path).as_posix())
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, **more}}
