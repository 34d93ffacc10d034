"""Decides which snapshots a store gets, and on which stored one each builds."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from msgspec.structs import replace

from ccsync.errors import ITEM_ERRORS
from ccsync.git.working_tree import WorkingTree
from ccsync.kinds.base import Step, StoreContents, as_skip
from ccsync.kinds.code.item import Code
from ccsync.kinds.code.sender import NOT_PUSHED, Expired, Sender
from ccsync.legacy import descent_of_code
from ccsync.model.items import Item
from ccsync.model.limits import MIB
from ccsync.model.lineage import Descent, mark
from ccsync.model.results import failure, outcome
from ccsync.model.snapshots import Work, has_seen, stamped

_MAX_CHAIN = 100
_MAX_TRIED = 3
_NOT_WORTH_A_CHAIN = 8_000
_WORTH_KEEPING = MIB // 16
_SMALL_CHAIN = 64 * MIB


def is_news(code: Code, heads: Iterable[Item]) -> bool:
    covering = _covering(code, heads)
    return not covering or (code.deleted and not any(head.deleted for head in covering))


def _covering(code: Code, heads: Iterable[Item]) -> list[Code]:
    return [head for head in heads if isinstance(head, Code) and has_seen(head.stamps, code.stamps)]


def yields_to(head: Code, other: Code) -> bool:
    """Whether a stored snapshot has nothing that the other lacks. Of two equal ones, neither yields."""
    if head.lineage and other.lineage:
        return head.id == other.id and descent_of_code(head.lineage, other.lineage) is Descent.OLDER
    if head.lineage and head.place.identity == other.place.identity and mark(head.work.digest) in other.marks:
        return True
    own, others = head.snapshot.stamps, other.snapshot.stamps
    is_same_branch = (head.place.identity, head.work.key) == (other.place.identity, other.work.key)
    return is_same_branch and has_seen(others, own) and (other.deleted > head.deleted or not has_seen(own, others))


def plan_storing(codes: Sequence[Code], contents: StoreContents) -> list[Step]:
    marks = [step for code in codes if code.deleted for step in _marks_of_deletion(code, contents)]
    stored = [head for heads in contents.heads.values() for head in heads if isinstance(head, Code)]
    deleted = {head.id for head in stored if head.deleted} | {step.item.id for step in marks}
    return [_plan_snapshot(code, contents, deleted - {code.id}) for code in codes if not code.deleted] + marks


def _marks_of_deletion(code: Code, contents: StoreContents) -> Iterator[Step]:
    """Marks the stored snapshots of a deleted branch that its clone had seen. They stay whole until `prune` runs."""
    for head in contents.heads.get(code.id, ()):
        if isinstance(head, Code) and not (head.deleted or head.lineage) and has_seen(code.stamps, head.stamps):
            if contents.chain_of(head):
                mark = replace(head, files={}, parked=True, deleted=True, version="", builds_on=head.version)
                done = outcome(code, "stored", reason="its branch has been deleted")
                yield Step(item=mark, outcomes=(done,), effect="changes")


def _plan_snapshot(code: Code, contents: StoreContents, deleted: Collection[str]) -> Step:
    """`deleted` has the ids of the other branches that have been deleted."""
    heads, clone = contents.heads.get(code.id, ()), code.sender.clone
    clone.meet(code.work.key, [head.stamps for head in heads if isinstance(head, Code)])
    covering = _covering(code, heads)
    if covering and all(head.deleted for head in covering):
        code = _stamped_anew(code)  # the branch is still here, so the store must go on keeping it
    elif covering and all(contents.has_tainted_base(head) and has_seen(code.stamps, head.stamps) for head in covering):
        code = _stamped_anew(code)  # its chain may have files that were deleted since
    elif covering:
        return Step(item=code, outcomes=() if code.parked else (outcome(code, "unchanged"),))
    try:
        packed = _packed(code, contents, deleted)
    except Expired:
        return Step(item=code, outcomes=())
    except ITEM_ERRORS as error:
        return Step(item=code, outcomes=(failure(code, as_skip(error)),), effect="changes")
    return Step(
        item=packed, outcomes=(outcome(code, "stored", size=packed.size),), effect="changes" if heads else "creates"
    )


def _stamped_anew(code: Code) -> Code:
    clone = code.sender.clone
    with clone.editing() as state:
        last = state.snapshots.get(code.work.key)
        if last and last.stamps == code.stamps:
            code = replace(code, stamps=stamped(code.stamps, clone.id, code.work))
            state.snapshots[code.work.key] = replace(last, stamps=code.stamps)
    return code


def _packed(code: Code, contents: StoreContents, deleted: Collection[str]) -> Code:
    """Returns the item with only the objects that a stored snapshot of its repository lacks, if one can be built on."""
    sender: Sender = code.sender
    tree = sender.tree
    if not (code.work.head and tree.is_clean(code.work) and tree.is_pushed(code.work.head)):
        for head in list(_related_heads(code, contents))[:_MAX_TRIED]:
            chain = _worth_building_on([link for link in contents.chain_of(head) if isinstance(link, Code)])
            if any(link.id in deleted for link in chain) and _is_mostly_dead(chain, tree, code.work):
                continue  # building on it would keep `prune` from taking it
            # A pushed commit that the remote has dropped since could not be fetched by whoever reads the chain.
            if chain and tree.has(chain[-1].work) and _are_still_pushed(tree, chain[-1].pushed_parents):
                base = chain[-1]
                packed = sender.packed(code, base.work, position=len(chain))
                stored = {name for link in chain for name in link.files}
                files = {name: file for name, file in packed.files.items() if name not in stored}
                parents = tuple(sorted({*base.pushed_parents, *packed.pushed_parents}))
                return replace(packed, files=files, pushed_parents=parents, builds_on=base.version)
    return sender.packed(code)


def _is_mostly_dead(chain: Sequence[Code], tree: WorkingTree, work: Work) -> bool:
    """Whether a chain is far larger than the work would be by itself."""
    if not tree.has(work):
        return False
    ids = tree.git("rev-list", "--objects", "--no-object-names", tree.commit(work), "--not", *NOT_PUSHED, "--").split()
    return sum(link.size for link in chain) > 2 * sum(tree.sizes(ids).values())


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
