"""Moves a made-up session between two scratch homes with the real commands. Your own sessions are not touched."""

import json
import os
import subprocess
import sys
import tempfile
import uuid
from datetime import UTC, datetime
from pathlib import Path

from ccsync.claude.folders import folder_name

SESSION = "3f2b8c1e-7a4d-4e6b-9c05-d1e2f3a4b5c6"


class Computer:
    def __init__(self, scratch: Path, name: str, project: str) -> None:
        self.name, self.home = name, scratch / name
        self.project = self.home / project
        self.transcript = self.home / ".claude/projects" / folder_name(str(self.project)) / f"{SESSION}.jsonl"
        write(self.project / ".git/config", '[remote "origin"]\n\turl = git@example.com:team/app.git\n')
        write(self.home / "ccsync.toml", f'machine_name = "{name}"\n')

    def ccsync(self, *arguments: str) -> None:
        folders = ("HOME", "USERPROFILE", "WIN_PD_OVERRIDE_APPDATA", "WIN_PD_OVERRIDE_LOCAL_APPDATA")
        variables = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ}
        variables |= dict.fromkeys(folders, str(self.home))
        variables |= {"CCSYNC_CONFIG": str(self.home / "ccsync.toml"), "CCSYNC_PASSPHRASE": "only an example"}
        print(f"\n{self.name}$ ccsync {' '.join(arguments)}", flush=True)
        subprocess.run([sys.executable, "-m", "ccsync", *arguments], cwd=self.project, env=variables, check=True)

    def talk(self, prompt: str, answer: str) -> None:
        """Appends what Claude Code would."""
        self.transcript.parent.mkdir(parents=True, exist_ok=True)
        with self.transcript.open("a", encoding="utf-8", newline="") as file:
            for role, text in (("user", prompt), ("assistant", answer)):
                message = {"role": role, "content": [{"type": "text", "text": text}]}
                record = {"type": role, "message": message, "uuid": str(uuid.uuid4()), "sessionId": SESSION}
                record |= {"timestamp": datetime.now(UTC).isoformat(), "cwd": str(self.project)}
                print(json.dumps(record), file=file)

    def show(self) -> None:
        print(f"\nOn {self.name}:")
        for path in sorted((self.home / ".claude").rglob("*")):
            if path.is_file() and SESSION in str(path):
                print(f"  {path.relative_to(self.home)}")
        for record in map(json.loads, self.transcript.read_bytes().splitlines()):
            print(f"  {record['type']}: {record['message']['content'][0]['text']}")
        print(f"  working directory: {record['cwd']}")


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def main(scratch: Path) -> None:
    laptop, desktop = Computer(scratch, "laptop", "code/app"), Computer(scratch, "desktop", "work/app")
    laptop.talk("Fix the login bug", f"Fixed in {laptop.project / 'login.py'}.")
    write(laptop.transcript.with_suffix("") / "tool-results/tests.txt", "12 passed\n")
    write(laptop.home / ".claude/file-history" / SESSION / "0123abcd@v1", "# login.py before the fix\n")

    laptop.ccsync("remote", "add", "backup", str(scratch / "backup"))
    laptop.ccsync("push", "backup")
    desktop.ccsync("remote", "add", "backup", str(scratch / "backup"))
    desktop.ccsync("pull", "backup")
    desktop.show()
    print("The working directory is the desktop's. What the model saw is unchanged.")

    desktop.talk("Add a test for it", "Added.")
    desktop.ccsync("push", "backup")
    laptop.ccsync("pull", "backup")
    laptop.show()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder).resolve())
