"""What each thing in a config directory is. Whatever is in none of these groups is named as left behind."""

import re

from ccsync.model.names import SESSION_FOLDERS

# What the sessions, the prompts and any further kind carry. The set-up, below, is carried by the file sets.
OF_OTHER_KINDS = frozenset([*SESSION_FOLDERS, "projects", "todos", "plans", "paste-cache", "history.jsonl"])
SETUP_FILES = ("CLAUDE.md", "keybindings.json", "loop.md", "settings.json", "settings.local.json")
SETUP_FOLDERS = (
    *("agent-memory", "agents", "commands", "hooks", "output-styles"),
    *("rules", "skills", "themes", "workflows"),
)

_STATE = frozenset(
    [
        ".ds_store",
        ".last-cleanup",
        ".last-update-result.json",
        ".session-aliases",
        ".session_ingress_token",
        "active-time.json",
        "antproto.json",
        "api-dumps",
        "backups",
        "bridge-spawn",
        "cache",
        "ccr",
        "ccsync",
        "chrome",
        "daemon",
        "daemon.json",
        "daemon.log",
        "debug",
        "desktop.ini",
        "downloads",
        "dump-prompts",
        "feedback",
        "feedback-bundles",
        "file-transfers",
        "hfi-auth.json",
        "ide",
        "jobs",
        "local",
        "logs",
        "mcp-discovery-cache",
        "mcp-skill-archives",
        "plugins",
        "policy-limits.json",
        "remote",
        "remote-control",
        "remote-settings.json",
        "rm-guard",
        "seed-admin",
        "server-sessions.json",
        "session-env",
        "sessions",
        "sessions-index.json",
        "shell-snapshots",
        "startup-perf",
        "state",
        "statsig",
        "systemd",
        "telemetry",
        "thumbs.db",
        "traces",
        "usage-data",
    ]
)
_STATE_PATTERN = re.compile(
    r"\.(claude|config|credentials)\.json.*|(?!stats-).*-cache\.json|.*\.lock|.*\.(orphaned|superseded)-.*|\.ccsync-.*"
)
# Its download of the account's skills, and those that it has removed.
_OF_THE_CLIENT = re.compile(r"skills/(synced|\.trash)[. ]*(/|\Z)")
# What a program makes again by itself, wherever it lies.
# With the swap files, backups and locks of editors.
_GENERATED = re.compile(r"__pycache__|\.DS_Store|Thumbs\.db|\..+\.sw[a-p]|.+~|#.+#|\.#.+")
_INSTALLED = frozenset({".git", "node_modules", ".venv", "venv", "site-packages"})

_KEY_FILE = re.compile(
    r"\.(claude|credentials)\.json.*|\.env(\.(?!example|sample|template).*)?|.*\.(env|key|pem|p12|pfx|ppk)"
    r"|id_(rsa|dsa|ecdsa|ed25519).*|[._]netrc|\.(npmrc|pypirc|pgpass|git-credentials)"
    r"|(token|credentials?|secrets?|client_secret.*|service[-_]account.*)\.(json|ya?ml|toml|txt|pickle)"
)
_KEY_FOLDERS = frozenset({".ssh", ".aws", ".gnupg", ".kube", ".docker", ".azure", "gcloud", "keychains"})
_KEY_WORD = re.compile(r"(^|[/._-])((api)?keys?|tokens?|secrets?|credentials?|passwords?|o?auth)($|[/._-])")
_PRIVATE_KEY = re.compile(r"\s*-----BEGIN [A-Z ]*PRIVATE KEY")
_SECRET_VALUE = re.compile(r"""(token|secret|password|api_?key)["']?\s*[=:]\s*["']?[^\s"'$<{]{8}""", re.IGNORECASE)
_LOG = re.compile(r"(^|[/._-])(logs?|pid|lock)($|[/.])")
_PROGRAM = re.compile(r".*\.(sh|bash|zsh|fish|py|[cm]?[jt]s|rb|pl|php|lua|go|jq|awk|ps1|bat|cmd|applescript|md)")


def is_state(name: str) -> bool:
    """Whether an entry of the config directory, or of a project's folder in it, only has a meaning on its machine."""
    return name.lower() in _STATE or bool(_STATE_PATTERN.fullmatch(name.lower()))


def is_reserved(name: str) -> bool:
    """Whether a path in the config directory lies in what another kind carries, or in machine state."""
    top = name.partition("/")[0].rstrip(". ")  # Windows drops those
    return top.lower() in OF_OTHER_KINDS or is_state(top) or bool(re.search(r"~\d", top))  # its short names


def is_the_clients(name: str) -> bool:
    """Whether a path in the config directory lies among the user's files, and is the client's own."""
    return bool(_OF_THE_CLIENT.match(name.lower()))


def is_generated(name: str) -> bool:
    """Whether a file or folder of this name is of no use elsewhere, and not worth a word."""
    return bool(_GENERATED.fullmatch(name))


def is_installed(name: str) -> bool:
    """Whether a folder of this name is a repository's data or installed packages, which are for the user to get."""
    return name in _INSTALLED


def is_key_file(path: str) -> bool:
    """Whether a path is that of a login or a private key."""
    *folders, name = re.split(r"[/\\]", path.lower())
    if "/.config/gh/" in "/".join([*folders, name, ""]):
        return True
    return bool(_KEY_FILE.fullmatch(name)) or not _KEY_FOLDERS.isdisjoint([*folders, name])


def holds_a_secret(text: str, *, is_data: bool) -> bool:
    """Whether a text is a private key, or is data that gives a token or a password a value."""
    return bool(_PRIVATE_KEY.match(text) or (is_data and _SECRET_VALUE.search(text)))


def declares_commands(name: str) -> bool:
    """Whether a plugin's file of this name says what the plugin runs."""
    return bool(re.fullmatch(r".*/(hooks|plugin|monitors|settings|\.mcp|\.lsp)\.json", name.lower()))


def is_script(name: str) -> bool:
    """Whether a file's ending is that of a script, or of instructions."""
    return bool(_PROGRAM.fullmatch(name.lower()))


def may_be_private(name: str) -> bool:
    """Whether a file that a script uses is, by its name, a secret or a log of this machine."""
    return not is_script(name) and bool(_KEY_WORD.search(name.lower()) or _LOG.search(name.lower()))
