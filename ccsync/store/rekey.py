"""`store passwd`: a new passphrase starts a new key, and the present one only writes the key file again."""

from collections.abc import Callable

from ccsync.errors import CcsyncError
from ccsync.model.presence import stopped_by
from ccsync.store.keys import Keyring
from ccsync.store.log_format import LogEntry, union
from ccsync.store.store import Store

_WAITS = "it has not been given the store's new passphrase, which `ccsync status` asks for there."


def change_passphrase(store: Store, ask: Callable[[], str], is_known: Callable[[str], bool]) -> bool:
    """Returns whether the store has a new key. `is_known` tells whether a passphrase is the one in use here."""
    keyring = store.cipher
    if not isinstance(keyring, Keyring):
        raise CcsyncError(f"{store.label} is not encrypted", "Add a new store without --no-encrypt, and push to it.")
    old_files = keyring.replaceable_key_files(reads_everything=store.log.is_complete)
    passphrase = ask()
    is_same = keyring.has_passphrase(passphrase) or (not keyring.can_tell_passphrase and is_known(passphrase))
    if not is_same:
        _refuse_partial_log(store)
    store.prepare_to_delete()
    if is_same and not keyring.is_changing:
        keyring.replace_key_files(old_files, passphrase)
        return False
    if is_same:  # it finishes a change that was cut short
        keyring.replace_key_files((), passphrase)
    else:
        keyring.start_new_key(passphrase)  # once another machine sees its file, that writes no more
    store.refresh()
    earlier, total = [*store.log.entries, *store.log.disbelieved], store.catalog.total
    store.record(union([total, LogEntry(presence=stopped_by(total.last_words(), store.machine, _WAITS))]))
    keyring.retire_old_keys()
    store.backend.delete([f"log/{name}" for name in sorted(earlier)])
    keyring.delete_key_files(old_files)
    store.refresh()
    return True


def _refuse_partial_log(store: Store) -> None:
    """What the log does not say at this moment would never be believed again."""
    if store.log.inaccessible:
        raise store.log.inaccessible[0]
    if store.gap.objects:
        raise store.damage.gap(store.label, len(store.gap.objects))
