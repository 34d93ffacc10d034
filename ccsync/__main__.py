from ccsync.cli.main import main

main()
