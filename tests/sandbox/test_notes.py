"""The note on a refusal names the right path, and a cure that works."""

import os

import pytest

from pigoal.sandbox.backends import denial_notes
from pigoal.sandbox.outside.denials import denial
from pigoal.sandbox.places import SandboxPlaces
from pigoal.sandbox.policy import Policy
from support.processes import CONFINING_LEVELS


@pytest.mark.parametrize("level", CONFINING_LEVELS)
def test_the_note_names_what_was_written_and_the_folder_that_allows_it(box, level, home, files):
    files(home, {"manager/libexec/save": "echo 1 >~/manager/version"})
    folder, sandbox = home / "manager", box(level)
    save = "sh ~/manager/libexec/save"
    for command in (save, f"ba{save}", "touch $TMPDIR/a && mv $TMPDIR/a ~/manager/version"):
        assert sandbox.bash(command).denial == (
            f"The sandbox refused a write to {folder}/version. The setting writable_paths allows "
            f"it. For a new file, it must name {folder}."
        ), command
    box(level, writable_paths=(folder,)).out(save)


NOT_PERMITTED = "Operation not permitted"
NO_SUDO = 'sudo: The "no new privileges" flag is set, which prevents sudo from running as root.'
NO_LOCK = 'FATAL:  could not create lock file "{}/.s.PGSQL.5432.lock": {}'


@pytest.mark.parametrize(
    ("level", "user", "output", "note"),
    [
        ("bubblewrap", 1, "pyenv: cannot rehash: {home} isn't writable", "a write to {home}."),
        ("bubblewrap", 1, "error: {home}/absent is not writable", None),
        ("bubblewrap", 1, "error: ./ is not writable", None),
        ("bubblewrap", 0, f"su: cannot set groups: {NOT_PERMITTED}", "as an ordinary user"),
        ("bubblewrap", 0, f"setpriv: setresuid failed: {NOT_PERMITTED}", "as an ordinary user"),
        ("bubblewrap", 0, "initdb: error: cannot be run as root", "as an ordinary user"),
        ("bubblewrap", 1, f"chown: changing ownership of 'a': {NOT_PERMITTED}", None),
        ("bubblewrap", 1, NO_SUDO, "sudo does not work"),
        ("landlock", 1, NO_SUDO, "sudo does not work"),
        ("process", 1, NO_SUDO, None),
        ("bubblewrap", 1, NO_LOCK.format("/run/postgresql", "No such file"), "-k $TMPDIR"),
        ("landlock", 1, NO_LOCK.format("/tmp", "Permission denied"), "-k $TMPDIR"),
        ("landlock", 1, NO_LOCK.format("absent", "No such file"), None),
        ("seatbelt", 1, NO_LOCK.format("/tmp", NOT_PERMITTED), "-k $TMPDIR"),
        ("seatbelt", 1, "mv: rename {home}/temp/a to {home}/b: " + NOT_PERMITTED, "to {home}/b."),
        ("landlock", 0, "mktemp: '{home}/temp/a': Permission denied", "Only root can use"),
        ("landlock", 1, "mktemp: '{home}/temp/a': Permission denied", None),
    ],
)
def test_what_real_programs_say(monkeypatch, home, workspace, level, user, output, note):
    monkeypatch.setattr(os, "geteuid", lambda: user)
    policy = Policy(level=level, workspace=workspace, outputs=home)
    places = SandboxPlaces(workspace, None, None, (workspace,), (workspace,), home / "temp")
    found = denial(policy, places, frozenset(), "", 1, output.format(home=home))
    assert note.format(home=home) in found if note else found is None


def test_no_setting_is_offered_for_what_the_user_cannot_write(monkeypatch, home):
    monkeypatch.setattr(os, "access", lambda path, _: path != home)  # root can write anywhere
    note = denial_notes.refused_outside(home / "new/file")
    assert note == f"This user cannot write to {home}/new/file, even outside the sandbox."
