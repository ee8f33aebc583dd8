"""Why a version differs from the one before, in the words that `plan` uses."""

from collections.abc import Set

from shardline.config import TRAIN
from shardline.engine.reasons import source_changes
from shardline.engine.versions.version import Manifests
from shardline.lineage import Fingerprint
from shardline.store import Manifest
from shardline.store.history import Entry


def reasons_for(
    new: Manifests,
    before: Entry | None,
    old: Manifests,
    planned: Set[tuple[str, str]] = frozenset(),
) -> list[str]:
    """Names only the causes, and not their effects on later stages.

    `old` has the manifests of `before` that are still stored. `planned` has each stage and split of
    the config.
    """
    if before is None:
        return ["first version"]
    was = {(member.stage, member.split): member.manifest for member in before.members}
    stages_before, stages_now = ({stage for stage, _ in each} for each in (was, new))
    unchanged = set(was.values())
    reasons = []
    for (stage, split), manifest in new.items():
        if (stage, split) in was:
            own = _changes(old.get((stage, split)), manifest, unchanged)
        elif stage == TRAIN:
            own = ["trained" if split == "train" else f"scored on {split}"]
        else:
            own = [f"split {split} added" if stage in stages_before else "added"]
        reasons += [f"{stage}: {reason}" for reason in own]
    for stage, split in (place for place in was if place not in new):
        if stage != TRAIN:
            state = "not built" if (stage, split) in planned else "removed"
            reasons.append(f"{stage}: {f'split {split} ' * (stage in stages_now)}{state}")
    if not reasons and was.keys() - new.keys():
        return [f"{TRAIN}: {'a score' if TRAIN in stages_now else 'the model'} no longer holds"]
    return list(dict.fromkeys(reasons)) or ["the stages are connected in another way"]


def own_changes(old: Manifest, new: Manifest) -> list[str]:
    """What changed in the stage's own code, settings and files."""
    before, after = (Fingerprint.from_json(manifest.fingerprint) for manifest in (old, new))
    return after.changes_since(before) if new.parents else source_changes(before, after)[0]


def _changes(old: Manifest | None, new: Manifest, unchanged: Set[str]) -> list[str]:
    if new.id in unchanged:
        return []
    is_cause = set(new.parents) <= unchanged
    if old is None:
        return ["changed"] * is_cause
    return own_changes(old, new) or ["built again"] * (is_cause and old.parents == new.parents)
