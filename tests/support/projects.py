"""Small real projects on disk."""

import os
import subprocess
from pathlib import Path


def write(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def git(folder, *arguments):
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    env |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    done = subprocess.run(
        ["git", *arguments], cwd=folder, env=env, capture_output=True, text=True, check=True
    )
    return done.stdout.strip()


def commit_all(folder):
    """Commit everything that is not ignored, in a new repository if need be."""
    if not (folder / ".git").exists():
        git(folder, "init", "-q", "-b", "main", "--template=")
        with open(folder / ".git/config", "a") as config:
            config.write("[user]\nname = Test\nemail = test@example.invalid\n")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "Work")
    return folder


def contents(folder, without=()):
    """Every file's bytes and mode, and every link's target."""
    found = {}
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if name not in without]
        for path in (Path(parent, name) for name in files + folders):
            if path.is_symlink():
                found[str(path.relative_to(folder))] = os.readlink(path)
            elif path.is_file():
                found[str(path.relative_to(folder))] = (path.read_bytes(), path.stat().st_mode)
    return found
