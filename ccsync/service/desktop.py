"""Shows a notification on the desktop, where there is one. The text is never part of a script."""

import contextlib
import html
import os
import subprocess

from ccsync.files import system

_TITLE, _LONGEST, _SECONDS = "ccsync", 500, 20
_APPLESCRIPT = ("on run argv", "display notification (item 2 of argv) with title (item 1 of argv)", "end run")
_POWERSHELL = (
    "Add-Type -AssemblyName System.Windows.Forms, System.Drawing; "
    "$icon = New-Object System.Windows.Forms.NotifyIcon; $icon.Icon = [System.Drawing.SystemIcons]::Information; "
    f"$icon.Visible = $true; $icon.ShowBalloonTip(10000, '{_TITLE}', $env:NOTICE, 'None'); "
    "Start-Sleep 10; $icon.Dispose()"
)


def notify(text: str) -> None:
    """It may take some seconds."""
    text, variables = text[:_LONGEST], {}
    if system.WINDOWS:
        name, arguments = "powershell", ["-NoProfile", "-NonInteractive", "-Command", _POWERSHELL]
        variables = {"NOTICE": text}
    elif system.MACOS:
        name, arguments = "osascript", [*(word for line in _APPLESCRIPT for word in ("-e", line)), _TITLE, text]
    else:  # it reads markup, and escapes with a backslash
        body = html.escape(text, quote=False).replace("\\", "\\\\")
        name, arguments = "notify-send", [f"--app-name={_TITLE}", "--", _TITLE, body]
    if program := system.find_program(name):
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            environment = os.environ | variables
            subprocess.run([program, *arguments], input=b"", capture_output=True, timeout=_SECONDS, env=environment)
