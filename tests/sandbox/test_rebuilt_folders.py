import os
import shutil
import subprocess
from pathlib import Path

import pytest

from pigoal.sandbox.backends import rebuilt_folders
from pigoal.sandbox.backends.rebuilt_folders import MAX_ENTRIES, within_limit
from pigoal.sandbox.requests import Wait
from support.processes import needs


def replace(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    new = path.with_name(f"{path.name}.tmp.1")
    new.write_text(text)
    new.replace(path)


def test_the_home_folder_comes_first_and_then_as_many_others_as_fit():
    def chosen(sizes):
        return [str(path) for path in within_limit({Path(p): n for p, n in sizes.items()})]

    assert chosen({"/h/a": 45, "/h/b/c": 10, "/h": MAX_ENTRIES - 50}) == ["/h", "/h/b/c"]
    assert chosen({"/h": MAX_ENTRIES + 1, "/h/a": MAX_ENTRIES}) == ["/h/a"]
    assert chosen({}) == []


@needs("bubblewrap")
class TestBubblewrap:
    def test_a_job_outlives_new_credentials_and_cannot_read_them(self, box, home, workspace, files):
        old = [".claude.json", ".cargo/credentials.toml", "dotfiles/netrc", ".ssh/id"]
        new = [".pypirc", ".aws/credentials", ".config/gh/hosts.yml", ".gem/credentials", "later/a"]
        files(home, dict.fromkeys([*old, ".claude.json.backup.1"], "hush"))
        files(home, {".config/tool": "shown"})
        (home / ".netrc").symlink_to("dotfiles/netrc")
        sandbox = box("bubblewrap", hidden=(home / "later",))
        search = "grep -Rhs -e hush -e shown ~"
        sandbox.bash(f"until [ -e go ]; do sleep 0.02; done; {search}; true", background=True)
        shutil.rmtree(home / ".ssh")
        for name in (*old, *new, ".netrc"):
            replace(home / name, "hush")
        assert sandbox.bash("touch go; echo ran").text == "ran\n"
        assert sandbox.use(Wait(1)).text == "Job 1 ended with exit code 0.\nshown\n"
        assert sandbox.bash(f"{search}; test -d ~/.gem").text == "shown\n"  # in a new worker

    def test_other_changes_are_seen_once_that_costs_nothing(self, box, home, workspace, files):
        files(home, {"edited": "old ", "replaced": "old "})
        sandbox, view = box("bubblewrap"), box("bubblewrap", access="throwaway")
        view.out("echo kept >draft")
        os.mkfifo(workspace / "end")
        sandbox.out("echo kept >/tmp/draft; setsid cat end &>/dev/null & echo $! >/tmp/pid")
        files(home, {"edited": "new ", ".cargo/bin/cargo": "new"})
        replace(home / "replaced", "new ")
        read = "cat ~/edited ~/replaced ~/.cargo/bin/cargo 2>/dev/null; true"
        assert sandbox.bash(read).text == "new old "
        wait = "while kill -0 $(cat /tmp/pid) 2>/dev/null; do sleep 0.01; done"
        sandbox.out(f"echo >end; {wait}")
        assert sandbox.bash(f"{read}; cat /tmp/draft").text == "new new newkept\n"
        assert view.bash("cat draft").text == "kept\n"

    def test_the_end_of_a_job_and_shared_memory_are_kept(self, box, home):
        sandbox = box("bubblewrap")
        sandbox.bash("echo result", background=True)
        while sandbox.jobs_running():
            pass
        (home / "new").touch()
        sandbox.out("touch /dev/shm/kept")
        assert sandbox.use(Wait(1)).text.endswith("result\n")
        sandbox.out("rm /dev/shm/kept")
        sandbox.out("test -e ~/new")

    def test_entries_of_every_kind_are_as_they_were(self, box, home, files):
        files(home, {"--odd\nname": "a", "locked/file": "b", os.fsdecode(b"\xff"): "c"})
        (home / "locked").chmod(0)
        (home / "dangling").symlink_to("nowhere")
        (home / "loop").symlink_to("loop")
        os.mkfifo(home / "pipe")
        sandbox = box("bubblewrap")
        describe = "cd ~ && LC_ALL=C stat -c '%N %F %a' -- * .gitconfig | grep -av state"
        inside = sandbox.out(describe)
        assert inside == subprocess.getoutput(describe)
        assert sandbox.out("stat -fc %T ~") == "tmpfs"
        for command in ("touch ~/new", "rm ~/dangling", "echo >>~/.gitconfig"):
            assert "writable_paths" in sandbox.bash(command).denial
        (home / "locked").chmod(0o700)

    def test_an_entry_may_vanish_before_it_is_mounted(self, box, home, tmp_path, monkeypatch):
        (home / "brief").touch()
        bwrap = tmp_path / "bin/bwrap"
        bwrap.parent.mkdir()
        bwrap.write_text(f'#!/bin/sh\nrm -f ~/brief\nexec {shutil.which("bwrap")} "$@"')
        bwrap.chmod(0o755)
        monkeypatch.setenv("PATH", f"{bwrap.parent}:{os.environ['PATH']}")
        sandbox = box("bubblewrap")
        sandbox.bash("sleep 60", background=True)
        replace(home / ".netrc", "hush")
        sandbox.out("test ! -e ~/brief -a ! -e ~/.netrc")

    def test_a_write_reaches_a_writable_file_that_was_replaced(self, box, home, files):
        files(home, {"single": "old"})
        sandbox = box("bubblewrap", writable_paths=(home / "single",))
        sandbox.bash("sleep 60", background=True)
        replace(home / "single", "new ")
        sandbox.out("printf more >>~/single")
        assert (home / "single").read_text() == "new more"

    @pytest.mark.parametrize("why", ["large", "writable", "mount point"])
    def test_a_home_that_is_not_rebuilt_restarts(self, box, home, files, monkeypatch, why):
        files(home, dict.fromkeys(map(str, range(MAX_ENTRIES if why == "large" else 1)), ""))
        files(home, {".netrc": "hush"})
        if why == "mount point":
            monkeypatch.setattr(rebuilt_folders, "_mount_points", lambda: [home / "0"])
        sandbox = box("bubblewrap", writable_paths=(home,) if why == "writable" else ())
        assert sandbox.out("cat ~/.netrc; touch ~/new || true").count("hush") == 0
        assert (home / "new").exists() == (why == "writable")
        replace(home / ".netrc", "hush")
        said = sandbox.bash("cat ~/.netrc").text
        assert said.startswith("[No output.]\n\n[The sandbox was restarted")
