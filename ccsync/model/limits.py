"""The sizes past which input is refused at once. Each is several times the largest case seen in real use."""

MIB = 1 << 20
GIB = 1 << 30

LINE = 64 * MIB
FILE = 16 * GIB
MANIFEST = 64 * MIB
MESSAGE = 128 * MIB  # between two ccsyncs
STORE_OBJECT = 128 * MIB
LOG_ENTRY = 1 * GIB  # once it is decompressed
TURNS = 1_000_000  # in one transcript, and idle lines after the last
MEMBERS = 300_000  # the files in one bundle
DOCUMENT = 32 * MIB  # a memory or set-up file, which is merged in memory
UNTRACKED_FILE = 100 * MIB  # a larger one stays out of a snapshot of code

# Not a refusal: of a larger transcript, a turn reads and stores only the end. A smaller one is quickly read again.
LARGE_TRANSCRIPT = 4 * MIB
