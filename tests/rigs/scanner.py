"""The secret scanner's rules, compiled once. That takes five seconds in each new home, and loading them half of one."""

import kingfisher_sdk
import pytest


@pytest.fixture(scope="session", autouse=True)
def rules_compiled_once(tmp_path_factory):
    """Rules never change once they are compiled. Each scan still has a scanner of its own."""
    real, compiled = kingfisher_sdk.Rules, {}

    def rules(paths, *, cache_dir, **options):
        key = (*paths, *options.items())
        if key not in compiled:
            compiled[key] = real(paths, cache_dir=cache_dir, **options)
        return compiled[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kingfisher_sdk, "Rules", rules)
        yield
