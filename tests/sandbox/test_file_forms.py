"""What the tools do with encodings, line ends, links and git's attributes."""

import codecs
import re

import pytest

from pigoal.sandbox.protocol import MAX_IMAGE_BYTES
from pigoal.sandbox.requests import Edit, Find, Grep, Ls, Read, Replacement, Write


def edit(path, old, new, **options):
    return Edit(path, (Replacement(old, new, **options),))


def test_grep_goes_by_content_whatever_the_attributes_say(box, workspace, git, files):
    git(workspace, "init")
    attributes = "*.lock -diff\n*.svg binary\n"
    files(workspace, {".gitattributes": attributes, ".git/info/exclude": "local\n"})
    files(
        workspace, {"a.lock": "pin\n", "b [1].svg": "\npin\n", "c.bin": "\0\npin\n", "local": "pin"}
    )
    assert box().use(Grep("pin")).text == "a.lock:1: pin\nb [1].svg:2: pin"


def test_grep_finds_text_behind_many_binary_files(box, workspace, files):
    files(workspace, {f"{number}.bin": "\0pin" for number in range(250)} | {"z": "pin"})
    assert box().use(Grep("pin")).text == "z:1: pin"


def test_the_options_of_the_search_tools(box, workspace, files):
    files(workspace, {"a": "one\nA.C\nabc\nfour\nfive\n", "b": ""})
    use = box().use
    assert use(Grep("a.c", ignore_case=True)).text == "a:2: A.C\na:3: abc"
    assert use(Grep("a.c", ignore_case=True, literal=True)).text == "a:2: A.C"
    assert use(Grep("abc", context=1)).text == "a-2- A.C\na:3: abc\na-4- four"
    assert use(Grep("o", limit=1)).text.startswith("a:1: one\n\n[Only the first 1 ")
    assert use(Find("*", limit=1)).text.startswith("a\n\n[Only the first 1 ")
    assert use(Ls(limit=2)).text.startswith(".pi/\na\n\n[2 of 3 ")


@pytest.mark.parametrize(
    ("encoding", "change"),
    [
        ("latin-1", edit("f", "tea", "thé")),
        ("latin-1", Write("f", "caf\ufffd or milk\n")),
        ("utf-16", edit("f", "t", "the s")),
        ("utf-16", Write("f", "milk\n")),
    ],
)
def test_a_change_that_would_mix_or_change_encodings_is_refused(box, workspace, encoding, change):
    (workspace / "f").write_bytes(before := "café or tea\n".encode(encoding))
    result = box().use(change)
    assert (result.is_error, "not UTF-8" in result.text) == (True, True)
    assert (workspace / "f").read_bytes() == before


def test_ascii_goes_into_a_latin_1_file_and_can_replace_every_occurrence(box, workspace):
    (workspace / "f").write_bytes(b"tea caf\xe9 tea")
    assert not box().use(edit("f", "tea", "milk", replace_all=True)).is_error
    assert (workspace / "f").read_bytes() == b"milk caf\xe9 milk"


def test_write_keeps_a_files_line_ends_and_byte_order_mark_and_says_so(box, workspace):
    (workspace / "f").write_bytes(codecs.BOM_UTF8 + b"a\r\nb\r\n")
    (workspace / "mixed").write_bytes(b"a\r\nb\n")
    use = box().use
    assert "CRLF line ends and its byte order mark" in use(Write("f", "é\nd\n")).text
    assert (workspace / "f").read_bytes() == "é\r\nd\r\n".encode("utf-8-sig")
    assert "keeps" not in use(Write("f", "\ufeffe\r\n")).text
    assert (workspace / "f").read_bytes() == "e\r\n".encode("utf-8-sig")
    use(Write("mixed", "c\n"))
    assert (workspace / "mixed").read_bytes() == b"c\n"


def test_a_hard_link_is_not_cut_and_the_refusal_gives_a_way_on(box, workspace):
    (workspace / "a").write_text("old")
    (workspace / "b").hardlink_to(workspace / "a")
    sandbox = box()
    assert sandbox.use(Write("b", "new")).is_error
    refusal = sandbox.use(edit("b", "old", "new")).text
    assert "2 hard links" in refusal
    assert (workspace / "a").samefile(workspace / "b")
    sandbox.out(refusal.partition("first run: ")[2].partition(" . ")[0])
    sandbox.use(edit("b", "old", "new"))
    assert [(workspace / name).read_text() for name in "ab"] == ["old", "new"]


def test_read_hands_on_an_images_bytes_up_to_a_limit(box, workspace):
    data = b"\x89PNG".ljust(MAX_IMAGE_BYTES, b"\0")
    (workspace / "shot").write_bytes(data)
    (workspace / "huge").write_bytes(data + b"\0")
    (workspace / "notes.gif").write_text("GIF89a is a format")
    use = box().use
    assert use(Read("shot")).image_files == (data,)
    assert "over 15 MiB" in use(Read("huge")).text
    assert use(Read("notes.gif")).text == "GIF89a is a format"


def test_greps_anchors_look_past_crlf_and_a_byte_order_mark(box, workspace):
    (workspace / "f").write_bytes(codecs.BOM_UTF8 + b"using A;\r\n\r\nusing B; // $\r\n")
    sandbox = box()

    def lines(pattern, **options):
        return re.findall(r"(?m)^f:(\d)", sandbox.use(Grep(pattern, **options)).text)

    assert lines(";$") == ["1"]
    assert lines("^$") == ["2"]
    assert lines("^using") == ["1", "3"]
    assert lines("^[^u].*;") == []
    assert lines("// $", literal=True) == ["3"]
    assert "'^($'" in sandbox.use(Grep("^($")).text


@pytest.mark.parametrize("literal", [False, True])
def test_grep_refuses_a_line_break_which_git_reads_as_or(box, workspace, literal):
    (workspace / "f").write_text("one\ntwo\n")
    result = box().use(Grep("three\n", literal=literal))
    assert (result.is_error, "one line" in result.text) == (True, True)
