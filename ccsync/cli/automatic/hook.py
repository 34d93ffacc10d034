"""The hook's entry point. `python -P -m ccsync.cli.automatic.hook REMOTE` is in users' settings: keep it."""

from ccsync.hooks.hook import main

if __name__ == "__main__":
    main()
