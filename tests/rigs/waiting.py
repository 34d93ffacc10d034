import time


def until(condition, seconds=40, what=lambda: ""):
    """Returns the condition's first true value. The limit only ends a test that has failed; it measures nothing."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not so after {seconds} s\n{what()}"
        time.sleep(0.1)
    return value
