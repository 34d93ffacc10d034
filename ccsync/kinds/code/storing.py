"""Decides which snapshots a store gets, and on which stored one each builds."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from ccsync.errors import ITEM_ERRORS
from ccsync.git.working_tree import WorkingTree
from ccsync.kinds.base import Step, StoreContents, as_skip
from ccsync.kinds.code.item import Code
from ccsync.kinds.code.sender import Expired, Sender
from ccsync.model.items import Item
from ccsync.model.limits import MIB
from ccsync.model.lineage import Descent, descent, mark
from ccsync.model.results import failure, outcome
from ccsync.model.snapshots import has_seen

_MAX_CHAIN = 100
_MAX_TRIED = 3
_NOT_WORTH_A_CHAIN = 8_000
_WORTH_KEEPING = MIB // 16
_SMALL_CHAIN = 64 * MIB


def is_news(code: Code, heads: Iterable[Item]) -> bool:
    return not any(isinstance(head, Code) and has_seen(head.stamps, code.stamps) for head in heads)


def yields_to(head: Code, other: Code) -> bool:
    """Whether a stored snapshot has nothing that the other lacks. Of two equal ones, neither yields."""
    if head.lineage and other.lineage:
        return head.id == other.id and descent(head.lineage, other.lineage) is Descent.OLDER
    if head.lineage and head.place.identity == other.place.identity and mark(head.work.digest) in other.marks:
        return True
    own, others = head.snapshot.stamps, other.snapshot.stamps
    is_same_branch = (head.place.identity, head.work.key) == (other.place.identity, other.work.key)
    return is_same_branch and has_seen(others, own) and not has_seen(own, others)


def plan_storing(code: Code, contents: StoreContents) -> Step:
    heads = contents.heads.get(code.id, ())
    if not is_news(code, heads):
        return Step(item=code, outcomes=() if code.parked else (outcome(code, "unchanged"),))
    try:
        packed = _packed(code, contents)
    except Expired:
        return Step(item=code, outcomes=())
    except ITEM_ERRORS as error:
        return Step(item=code, outcomes=(failure(code, as_skip(error)),), effect="changes")
    return Step(
        item=packed, outcomes=(outcome(code, "stored", size=packed.size),), effect="changes" if heads else "creates"
    )


def _packed(code: Code, contents: StoreContents) -> Code:
    """Returns the item with only the objects that a stored snapshot of its repository lacks, if one can be built on."""
    sender: Sender = code.sender
    tree = sender.tree
    if not (code.work.head and tree.is_clean(code.work) and tree.is_pushed(code.work.head)):
        for head in list(_related_heads(code, contents))[:_MAX_TRIED]:
            chain = _worth_building_on([link for link in contents.chain_of(head) if isinstance(link, Code)])
            # A pushed commit that the remote has dropped since could not be fetched by whoever reads the chain.
            if chain and tree.has(chain[-1].work) and _are_still_pushed(tree, chain[-1].pushed_parents):
                base = chain[-1]
                packed = sender.packed(code, base.work, position=len(chain))
                stored = {name for link in chain for name in link.files}
                files = {name: file for name, file in packed.files.items() if name not in stored}
                parents = tuple(sorted({*base.pushed_parents, *packed.pushed_parents}))
                return replace(packed, files=files, pushed_parents=parents, builds_on=base.version)
    return sender.packed(code)


def _related_heads(code: Code, contents: StoreContents) -> Iterator[Code]:
    """Yields the stored snapshots of the same repository: those of the same branch, then the newest."""
    stored = [head for heads in contents.heads.values() for head in heads if isinstance(head, Code)]
    for head in sorted(
        stored, key=lambda head: (head.id != code.id, head.size < _NOT_WORTH_A_CHAIN, -head.snapshot.time)
    ):
        if not head.lineage and head.place.identity == code.place.identity and head.is_in_gits_terms:
            yield head


def _worth_building_on(chain: Sequence[Code]) -> Sequence[Code]:
    """Returns the start of a chain, or all of it. A reader downloads every link, so a chain must not grow for ever."""
    sizes = [link.size for link in chain]
    if sum(sizes) < _NOT_WORTH_A_CHAIN or sum(sizes[1:]) > max(2 * sizes[0], _SMALL_CHAIN):
        return ()
    if len(chain) < _MAX_CHAIN:
        return chain
    kept = max((position + 1 for position, size in enumerate(sizes) if size > _WORTH_KEEPING), default=1)
    return chain[:kept] if kept < _MAX_CHAIN * 0.9 else ()


def _are_still_pushed(tree: WorkingTree, commits: Sequence[str]) -> bool:
    return not commits or (len(tree.sizes(commits)) == len(commits) and tree.is_pushed(*commits))
