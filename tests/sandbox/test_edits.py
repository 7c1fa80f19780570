import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pigoal.sandbox.requests import Replacement
from pigoal.sandbox.worker.edits import EditError, edited, unified_diff


def edit(original, *pairs):
    return edited(original, [Replacement(*pair) for pair in pairs])


@pytest.mark.parametrize(
    ("original", "pairs", "expected"),
    [
        (b"a b", [("a", "b"), ("b", "c")], b"b c"),
        (b"a\r\nb\r\n", [("a\nb", "x\ny\nz")], b"x\r\ny\r\nz\r\n"),
        (b"a\r\nb\r\n", [("a\r\nb", "x\r\ny")], b"x\r\ny\r\n"),
        (b"a\r\nb", [("b", "b\nc")], b"a\r\nb\r\nc"),
        (b"a\r\nb\r\n", [("\nb", "")], b"a\r\n"),
        (b"a\r\nb\nc\r\nd\n", [("a\nb\nc\nd", "b\nC\nd")], b"b\nC\r\nd\n"),
        (b"a\nb\r\nc\n", [("b", "b\nb2")], b"a\nb\r\nb2\r\nc\n"),
        (b"a,b,\r\nc,d\n,", [(",", ";\n", True)], b"a;\r\nb;\r\n\r\nc;\nd\n;\n"),
        (b"\xef\xbb\xbfa\n", [("a", "b")], b"\xef\xbb\xbfb\n"),
        (b"\xef\xbb\xbfa\n", [("\ufeffa", "b")], b"\xef\xbb\xbfb\n"),
        (b"caf\xe9 = 1 \n", [("1", "2")], b"caf\xe9 = 2 \n"),
        (b"f(.*)", [("(.*)", r"\1")], rb"f\1"),
    ],
)
def test_only_the_matched_text_changes(original, pairs, expected):
    assert edit(original, *pairs) == expected


@pytest.mark.parametrize(
    ("original", "pairs", "message"),
    [
        (b"a", [], "edits is empty"),
        (b"a", [("", "b")], "old_text is empty"),
        (b"a", [("a", "a")], "the same"),
        (b"a", [("a", "b"), ("b", "c")], "Edit 2: old_text was not found"),
        (b"x\ny\nx\n", [("x", "z")], r"more than once \(lines 1, 3\)"),
        (b"aaa", [("aa", "b")], "more than once"),
        (b"abc", [("ab", "x"), ("bc", "y")], "1 and 2 overlap"),
        (b"\nif x:\n\treturn", [("if x:\n    return", "")], "line 2 differs only in white space"),
        ("\u201ca\u201d".encode(), [('"a"', "b")], "not found"),
        (b"caf\xe9", [("caf\ufffd", "b")], "not UTF-8"),
    ],
)
def test_an_edit_that_is_not_exact_says_why(original, pairs, message):
    with pytest.raises(EditError, match=message):
        edit(original, *pairs)


@given(st.lists(st.sampled_from(["\n", "\r\n"]), min_size=2, max_size=8), st.data())
def test_a_changed_line_keeps_every_line_end(ends, data):
    lines = [f"line {n}." for n in range(len(ends))]
    changed = list(lines)
    changed[data.draw(st.integers(0, len(ends) - 1))] = "new"

    def joined(parts):
        return "".join(map(str.__add__, parts, ends)).encode()

    assert edit(joined(lines), ("\n".join(lines), "\n".join(changed))) == joined(changed)


def test_git_can_apply_a_diff(tmp_path):
    before = "".join(f"{n}\n" for n in range(20_000)).encode() + b"end"
    after = before.replace(b"\n19000\n", b"\nchanged\n") + b"ed"
    (tmp_path / "f").write_bytes(before)
    diff = unified_diff("f", before, after)
    assert "@@ -18998,7 +18998,7 @@" in diff
    subprocess.run(["git", "apply"], input=diff.encode(), cwd=tmp_path, check=True)
    assert (tmp_path / "f").read_bytes() == after


def test_a_long_diff_is_cut():
    diff = unified_diff("f", b"", b"a line\n" * 100_000)
    assert len(diff) < 21_000
    assert diff.endswith("[The diff is cut here.]\n")
