"""Which environment variables the service needs, and which of them are secret."""

from collections.abc import Mapping

AGENT = "SSH_AUTH_SOCK"
RESUMED = "CCSYNC_RESUMED"  # the session whose code `ccsync resume` has dealt with

_OF_REMOTES = ("AWS_", "AZURE_", "FSSPEC_", "GOOGLE_APPLICATION_", "RCLONE_")
_SECRET_WORDS = ("ACCESS_KEY", "ACCOUNT_KEY", "CONNECTION_STRING", "PASS", "SECRET", "TOKEN")
_PREFIXES = (*_OF_REMOTES, "CCSYNC_", "GIT_", "LC_", "SSL_CERT_", "XDG_", "PYTHON", "WINE", "WIN_PD_", "PROGRAM")
_NAMES = frozenset(
    [
        *("HOME", "PATH", "LANG", "TZ", "USER", "LOGNAME", "SHELL", "TMPDIR", "GNUPGHOME", "KRB5CCNAME", AGENT),
        *("CLAUDE_CONFIG_DIR", "CLAUDE_CODE_PROJECT_DIR_NAME", "DBUS_SESSION_BUS_ADDRESS", "LD_LIBRARY_PATH"),
        *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
        *("SYSTEMROOT", "SYSTEMDRIVE", "WINDIR", "COMSPEC", "PATHEXT", "TEMP", "TMP", "USERNAME", "USERPROFILE"),
        *("APPDATA", "LOCALAPPDATA", "HOMEDRIVE", "HOMEPATH", "USERDOMAIN"),
    ]
)
# These would have every git command work on one repository.
_OF_ONE_CHECKOUT = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
)


def is_setting(name: str) -> bool:
    """Whether a variable bears on what the service does, and may be written to disk."""
    name = name.upper()
    is_ours = name in _NAMES or name.startswith(_PREFIXES)
    return is_ours and not _is_secret(name) and name not in (*_OF_ONE_CHECKOUT, RESUMED)


def credentials_in(variables: Mapping[str, str]) -> dict[str, str]:
    """Returns the variables that let ccsync in at a remote. The service has them only in memory."""
    return {
        name: value
        for name, value in variables.items()
        if value and (name == AGENT or (name.startswith(_OF_REMOTES) and _is_secret(name)))
    }


def _is_secret(name: str) -> bool:
    return any(word in name for word in _SECRET_WORDS) and not name.endswith(("_FILE", "_COMMAND", "ASKPASS"))
