"""Exact replacements in a file's bytes, and the diff that shows a change."""

import codecs
import difflib
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from ..requests import Replacement

_LINE_END = rb"(?:\r\n|(?<!\r)\n)"
_MAX_DIFF_CHARACTERS = 20_000
_MAX_COMPARED_LINES = 5000  # difflib can take quadratic time
_CONTEXT = 3
_UTF16_BOMS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)  # in such a file, even ASCII differs
_NOT_UTF8 = "The file is not UTF-8"


class EditError(ValueError):
    pass


class _Match(NamedTuple):
    start: int
    end: int
    number: int
    new: bytes


def edited(original: bytes, edits: Sequence[Replacement]) -> bytes:
    """Apply all edits to the original. A line end in an edit stands for either kind."""
    if not edits:
        raise EditError("edits is empty. Give at least one old_text and new_text.")
    if original.startswith(_UTF16_BOMS):
        raise EditError(f"{_NOT_UTF8}, so any edit would mix two encodings in it. Use bash.")
    bom = codecs.BOM_UTF8 if original.startswith(codecs.BOM_UTF8) else b""
    body = original[len(bom) :]
    matches = sorted(m for n, edit in enumerate(edits, 1) for m in _matches(body, edit, n, bom))
    for first, second in pairwise(matches):
        if second.start < first.end:
            raise EditError(f"Edits {first.number} and {second.number} overlap. Merge them.")
    parts, position = [bom], 0
    line_stop, line_end = -1, b"\n"
    for match in matches:
        if line_stop < match.end:  # once for each line, as a minified file is only one
            line_stop, line_end = _end_of_line(body, match.end)
        parts += [body[position : match.start], _with_line_ends(body, match, line_end)]
        position = match.end
    result = b"".join([*parts, body[position:]])
    if not all(match.new.isascii() for match in matches) and not _is_utf8(result):
        raise EditError(
            f"{_NOT_UTF8}, so new_text would mix two encodings in it. "
            "Keep to ASCII, or use bash, as with iconv."
        )
    return result


def rewritten(original: bytes, content: str) -> tuple[bytes, list[str]]:
    """The content in the form of the file that it replaces, and the names of what that added."""
    data, kept = content.encode(), list[str]()
    if not _is_utf8(original) and (not data.isascii() or original.startswith(_UTF16_BOMS)):
        raise EditError(
            f"{_NOT_UTF8}, and write would change its encoding. Use bash, as with iconv, "
            "or remove the file first if it is to become UTF-8."
        )
    ends_in_crlf = 0 < original.count(b"\r\n") == original.count(b"\n")
    if ends_in_crlf and (converted := re.sub(_LINE_END, b"\r\n", data)) != data:
        data = converted
        kept.append("CRLF line ends")
    if data and original.startswith(codecs.BOM_UTF8) and not data.startswith(codecs.BOM_UTF8):
        data = codecs.BOM_UTF8 + data
        kept.append("byte order mark")
    return data, kept


def _is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def _matches(body: bytes, edit: Replacement, number: int, bom: bytes) -> list[_Match]:
    old, new = (
        text.encode().removeprefix(bom).replace(b"\r\n", b"\n")
        for text in (edit.old_text, edit.new_text)
    )
    if not old:
        raise EditError(f"Edit {number}: old_text is empty. To make a whole file, use write.")
    if old == new:
        raise EditError(f"Edit {number}: old_text and new_text are the same.")
    pattern = re.compile(_LINE_END.join(map(re.escape, old.split(b"\n"))))
    found: list[re.Match[bytes]] = []
    while len(found) < 5 and (hit := pattern.search(body, found[-1].start() + 1 if found else 0)):
        found.append(hit)
    if not found:
        raise EditError(f"Edit {number}: old_text was not found. {_hint(body, old)}")
    if edit.replace_all:
        found = list(pattern.finditer(body))
    elif len(found) > 1:
        lines = ", ".join(str(_line_at(body, hit.start())) for hit in found)
        raise EditError(
            f"Edit {number}: old_text occurs more than once (lines {lines}). "
            "Add nearby text to make it unique, or set replace_all."
        )
    return [_Match(hit.start(), hit.end(), number, new) for hit in found]


def _line_at(body: bytes, position: int) -> int:
    return body.count(b"\n", 0, position) + 1


def _hint(body: bytes, old: bytes) -> str:
    if "\N{REPLACEMENT CHARACTER}".encode() in old:
        return "read shows bytes that are not UTF-8 as \ufffd: match the text beside them."
    if old.split() and (near := re.search(rb"\s+".join(map(re.escape, old.split())), body)):
        return f"The text at line {_line_at(body, near.start())} differs only in white space."
    return "Read the file again and copy the text exactly. Every edit is matched to the original."


def _end_of_line(body: bytes, position: int) -> tuple[int, bytes]:
    """Where that line stops, and with which end. A last line without one has its neighbour's."""
    stop = body.find(b"\n", position)
    newline = body.rfind(b"\n") if stop < 0 else stop
    is_crlf = body.endswith(b"\r\n", 0, newline + 1)
    return len(body) if stop < 0 else stop, b"\r\n" if is_crlf else b"\n"


def _with_line_ends(body: bytes, match: _Match, last_end: bytes) -> bytes:
    """The new text. A line that stays keeps its end, and a new line takes its neighbour's."""
    old = body[match.start : match.end]
    ends: list[bytes] = [*re.findall(_LINE_END, old), last_end]
    if len(set(ends)) == 1:
        return match.new.replace(b"\n", ends[0])
    lines = match.new.split(b"\n")
    new_ends: list[bytes] = []
    matcher = difflib.SequenceMatcher(None, re.split(_LINE_END, old), lines)
    for _, old_from, old_to, new_from, new_to in matcher.get_opcodes():
        last = max(old_to - 1, 0)
        new_ends += [ends[min(old_from + n, last)] for n in range(new_to - new_from)]
    new_ends[-1] = b""
    return b"".join(line + end for line, end in zip(lines, new_ends, strict=True))


def unified_diff(path: str, before: bytes, after: bytes) -> str:
    header = f"--- a/{path}\n+++ b/{path}\n"
    if before == after:
        return ""
    if b"\0" in before or b"\0" in after:
        return f"{header}[Binary files differ.]\n"
    old, new = (re.findall(r".*\n|.+", data.decode(errors="replace")) for data in (before, after))
    start = max(0, _shared(old, new) - _CONTEXT)
    old, new = old[start:], new[start:]
    end = max(0, _shared(old[::-1], new[::-1]) - 2 * _CONTEXT)
    old, new = old[: len(old) - end], new[: len(new) - end]
    is_cut = max(len(old), len(new)) > _MAX_COMPARED_LINES
    lines = list(difflib.unified_diff(old[:_MAX_COMPARED_LINES], new[:_MAX_COMPARED_LINES]))[2:]
    if is_cut:  # changes at the very end may come from the cut itself
        hunks = [n for n, line in enumerate(lines) if line.startswith("@@")]
        lines = lines[: hunks[-1]] if len(hunks) > 1 else lines
    text = "".join(_diff_line(line, start) for line in lines)
    if is_cut or len(text) > _MAX_DIFF_CHARACTERS:
        text = text[:_MAX_DIFF_CHARACTERS].removesuffix("\n") + "\n[The diff is cut here.]\n"
    return header + text


def _shared(old: list[str], new: list[str]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((n for n, (a, b) in pairs if a != b), min(len(old), len(new)))


def _diff_line(line: str, offset: int) -> str:
    if line.startswith("@@"):
        return re.sub(r"(?<=[-+])\d+", lambda number: str(int(number[0]) + offset), line)
    return line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
