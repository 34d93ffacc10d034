"""The Python API. Each function is the command of its name, with the flags as keywords; `docs/api.md` has the rest.

They print nothing, raise `CcsyncError`, and return results whose fields are the command's JSON.
"""

import logging

logging.getLogger("ccsync").addHandler(logging.NullHandler())  # or Python would print a warning in a script
