"""What else a move or a deletion would affect."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from h5studio.conventions import table as conventions
from h5studio.core.amendments import Amendments
from h5studio.core.attribute_names import CONFIG
from h5studio.core.changes import Delete, Move, SetAttribute
from h5studio.core.source import Source
from h5studio.edits import dangling, keras_names
from h5studio.edits.pending import Pending, as_pending, overlay
from h5studio.edits.steps import Review, Step, changes_of


def warnings(before: Pending, steps: Sequence[Step]) -> list[str]:
    removals = [change for change in changes_of(steps) if isinstance(change, Move | Delete)]
    if not removals:
        return []
    after = overlay(before.base, [*before.steps, *steps])
    alone = changes_of(step for step in steps if not _edits_config(step))
    return [
        *dangling.warnings(before, after),
        *keras_names.warnings(before, after, [c for c in alone if isinstance(c, Move | Delete)]),
        *conventions.check_removal(before, [change.path for change in removals]),
    ]


def _edits_config(step: Step) -> bool:
    return any(isinstance(c, SetAttribute) and c.name == CONFIG for c in step.changes)


def review(source: Source, step: Step) -> Review:
    before = as_pending(source)

    def warned(step: Step) -> Step:
        return replace(step, warnings=(*step.warnings, *warnings(before, [step])))

    kept_true = keras_names.kept_true(before, step)
    return Review(warned(step), kept_true and warned(kept_true))


def kept_true(source: Source, propose: Callable[[], Step | Review]) -> Step | Review:
    """An edit with what the file's conventions say about it, unless one of them refuses it."""
    proposed, before = propose(), as_pending(source)
    step = proposed.step if isinstance(proposed, Review) else proposed
    concerned = conventions.conventions_of(before.base, answering="editing")
    if not (concerned and step.changes):
        return proposed
    after = overlay(before.base, [*before.steps, step])
    with before.naming(step.changes[0].path):
        found = Amendments.of(each.editing(step.changes, after) for each in concerned)
    step = replace(step, warnings=(*step.warnings, *found.warnings))
    return replace(proposed, step=step) if isinstance(proposed, Review) else step
