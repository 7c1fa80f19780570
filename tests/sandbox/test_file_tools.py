import os

import pytest

from pigoal.sandbox.cancel import Cancel
from pigoal.sandbox.requests import Edit, Find, Grep, Ls, Read, Replacement, Write
from pigoal.sandbox.sandbox import SandboxError
from support.processes import LEVELS


@pytest.mark.parametrize("level", LEVELS)
def test_every_tool_works_at_every_level(box, level, workspace):
    sandbox = box(level)
    written = sandbox.use(Write("src/é.py", "é = 1\n"))
    assert written.text == "Wrote 7 bytes to src/é.py."
    assert "+é = 1" in written.diff
    edited = sandbox.use(Edit("src/é.py", (Replacement("1", "2"),)))
    assert edited.diff == "--- a/src/é.py\n+++ b/src/é.py\n@@ -1 +1 @@\n-é = 1\n+é = 2\n"
    assert sandbox.use(Read("@src/é.py")).text == "é = 2\n"
    assert sandbox.use(Read("~/my project/src/é.py")).text == "é = 2\n"
    assert sandbox.use(Grep("= [0-9]")).text == "src/é.py:1: é = 2"
    assert sandbox.use(Find("*.py")).text == "src/é.py"
    assert sandbox.use(Ls()).text == ".pi/\nsrc/"
    assert os.listdir(workspace / "src") == ["é.py"]


def test_following_the_offsets_reads_the_whole_file(box, workspace):
    content = "".join(f"{n} {'x' * (n // 50)}\r\n" for n in range(5000)) + "last"
    (workspace / "f").write_bytes(content.encode())
    sandbox, offset, pages = box(), 1, []
    while offset:
        page, _, note = sandbox.use(Read("f", offset)).text.partition("\n[Lines")
        pages.append(page)
        offset = int(note.partition("offset=")[2].rstrip(".]") or 0)
    assert "".join(pages) == content
    assert max(map(len, pages)) <= 50 * 1024
    assert sandbox.use(Read("f", 2, 1)).text.startswith("1 \r\n\n[Lines 2-2")
    assert "has 5001 lines" in sandbox.use(Read("f", 6000)).text


def test_the_note_on_a_very_long_line_leads_to_its_rest(box, workspace):
    (workspace / "f").write_text("x" * (50 * 1024 + 1) + "rest\nnext\n")
    sandbox = box()
    command = sandbox.use(Read("f")).text.partition("with bash: ")[2].partition(". Next")[0]
    assert sandbox.out(command) == "rest"
    assert sandbox.use(Read("f", 2)).text == "next\n"


def test_what_is_not_a_text_file_is_refused_at_once(box, workspace):
    os.mkfifo(workspace / "fifo")
    (workspace / "loop").symlink_to("loop")
    with open(workspace / "huge", "wb") as huge:
        huge.truncate(1 << 34)
    change = (Replacement("a", "b"),)
    sandbox = box()
    for tool, message in [
        (Read("fifo"), "not a regular file"),
        (Edit("fifo", change), "not a regular file"),
        (Write("fifo", "x"), "not a regular file"),
        (Grep("x", "fifo"), "not a regular file"),
        (Read("/dev/zero"), "not a regular file"),
        (Read(".pi"), "is a folder"),
        (Read("huge"), "binary file"),
        (Edit("huge", change), "over 10 MiB"),
        (Read("missing"), "missing: No such file"),
        (Write("loop", "x"), "symbolic links"),
        (Read(""), "path is empty"),
        (Read("a\0b"), "null"),
        (Read("huge", limit=0), "count lines"),
        (Write("new", "\ud800"), "not valid Unicode"),
        (Ls("huge"), "Not a directory"),
    ]:
        result = sandbox.use(tool)
        assert (result.is_error, result.denial) == (True, None), tool
        assert message in result.text, tool


def test_an_edit_keeps_mode_and_symlink_and_is_all_or_nothing(box, workspace):
    script = workspace / "run.sh"
    script.write_text("one two")
    script.chmod(0o750)
    (workspace / "link").symlink_to("run.sh")
    sandbox = box()
    assert sandbox.use(Edit("link", (Replacement("one", "1"), Replacement("six", "6")))).is_error
    assert script.read_text() == "one two"
    assert not sandbox.use(Edit("link", (Replacement("one", "1"),))).is_error
    assert (script.read_text(), script.stat().st_mode & 0o777) == ("1 two", 0o750)
    assert (workspace / "link").is_symlink()


def test_text_is_always_valid_unicode(box, workspace):
    try:
        (workspace / os.fsdecode(b"caf\xe9")).write_bytes(b"na\xefve\n")
    except OSError:
        pytest.skip("this file system takes only UTF-8 names")
    sandbox = box()
    results = [sandbox.use(tool) for tool in (Ls(), Find("*"), Grep("na"), Read("caf\udce9"))]
    for result in [*results, sandbox.bash("ls; cat caf*")]:
        assert not result.is_error
        assert b"caf" in result.text.encode() or b"ve" in result.text.encode()


@pytest.mark.parametrize("repository", [None, ".", ".."])
def test_search_skips_what_git_would(box, workspace, files, git, repository):
    names = ["a.py", ".hidden.py", "src/b.ts", "src/c.js", "src/x.log", "out/d.js", ".pi/e.py"]
    files(workspace, dict.fromkeys([*names, "nested/f.py"], "-needle\n"))
    files(workspace, {".gitignore": "out/\n*.log\n", "empty.py": "", "nested/.git/x": "-needle"})
    if repository:
        git(workspace / repository, "init")
    sandbox = box()

    def found(tool):
        return [line.partition(":")[0] for line in sandbox.use(tool).text.splitlines()]

    assert found(Grep("-needle")) == [".hidden.py", "a.py", "nested/f.py", "src/b.ts", "src/c.js"]
    assert found(Find("*.py")) == [".hidden.py", "a.py", "empty.py", "nested/f.py"]
    assert found(Find("**/*.{ts,js}")) == ["src/b.ts", "src/c.js"]
    assert found(Find(f"{workspace}/src/*.ts")) == ["src/b.ts"]
    assert found(Find("*", "src")) == ["src/b.ts", "src/c.js"]
    assert found(Grep("needle|pin", "src", "!*.js")) == ["src/b.ts"]
    assert found(Grep("needle", glob="!{src,nested}")) == [".hidden.py", "a.py"]
    assert found(Grep("needle", "out")) == ["out/d.js"]
    assert found(Grep("needle", "src/x.log")) == ["src/x.log"]
    assert found(Find("*.log", "src")) == ["No files match."]
    assert found(Grep("pin")) == ["No matches."]


def test_search_enters_gits_own_folder_when_it_is_named(box, workspace, git):
    git(workspace, "init")
    use = box().use
    assert use(Grep("bare", ".git/config")).text.startswith(f"{workspace}/.git/config:")
    assert use(Find("HEAD", ".git")).text == f"{workspace}/.git/HEAD"


def test_search_is_bounded_and_reaches_outside(box, workspace, home, files):
    files(workspace, {"many": "hit\n" * 500_000, "wide": "wide" * 1000})
    files(home, {"lib/g.py": "far\n"})
    sandbox = box()
    many = sandbox.use(Grep("hit")).text
    assert many.count(": hit") == 100
    assert "Only the first 100 matches" in many
    assert len(sandbox.use(Grep("wide")).text) < 600
    assert sandbox.use(Grep("far", "~/lib")).text == f"{home}/lib/g.py:1: far"
    assert sandbox.use(Grep("(")).is_error


@pytest.mark.parametrize("level", LEVELS)
def test_overlay_replaces_whatever_is_in_the_way(box, level, workspace, state, files):
    base = state / "base"
    files(base, {"script": "approved"})
    (base / "script").chmod(0o755)
    (base / "link").symlink_to("nowhere")
    files(workspace, {"folder/x": "", "file": "", "victim/a": "kept", "gone/x": ""})
    (workspace / "to-file").symlink_to("victim/a")
    (workspace / "to-folder").symlink_to("victim")
    (workspace / "also").symlink_to("victim")
    sandbox = box(level, access="throwaway", read_only=(base,))
    paths = ["folder", "file/a", "to-file", "to-folder/a", "new/deep/a"]
    copy = dict.fromkeys(paths, base / "script") | {"link": base / "link"}
    sandbox.overlay(copy, ["gone", "missing", "also/a"], Cancel())
    sandbox.stop_processes()
    for path in paths:
        assert sandbox.out(f"test -x {path} && cat {path}") == "approved"
    assert sandbox.out("test ! -e gone && readlink link && cat victim/a") == "nowhere\nkept"
    with pytest.raises(SandboxError, match="not a plain path"):
        sandbox.overlay({}, ["../state"], Cancel())
    with pytest.raises(SandboxError, match="No such file"):
        sandbox.overlay({"a": base / "missing"}, [], Cancel())
