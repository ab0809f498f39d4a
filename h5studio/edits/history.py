"""The pending steps of one file, with unlimited undo and redo."""

from typing import NamedTuple

from h5studio.edits.steps import Step


class _Act(NamedTuple):
    step: Step
    place: int
    adds: bool

    @property
    def label(self) -> str:
        return self.step.label if self.adds else f"Discard “{self.step.label}”"


class History:
    def __init__(self) -> None:
        self._steps: list[Step] = []
        self._done: list[_Act] = []
        self._undone: list[_Act] = []

    @property
    def steps(self) -> tuple[Step, ...]:
        return tuple(self._steps)

    @property
    def undo_label(self) -> str:
        """What `undo` would take back, or nothing."""
        return self._done[-1].label if self._done else ""

    @property
    def redo_label(self) -> str:
        return self._undone[-1].label if self._undone else ""

    def add(self, step: Step) -> None:
        self._undone = [_Act(step, len(self._steps), True)]
        self.redo()

    def discard(self, place: int) -> None:
        """Drop one step, wherever it stands. This can be undone too."""
        self._undone = [_Act(self._steps[place], place, False)]
        self.redo()

    def undo(self) -> None:
        self._undone.append(act := self._done.pop())
        self._perform(act, adding=not act.adds)

    def redo(self) -> None:
        self._done.append(act := self._undone.pop())
        self._perform(act, adding=act.adds)

    def _perform(self, act: _Act, *, adding: bool) -> None:
        if adding:
            self._steps.insert(act.place, act.step)
        else:
            del self._steps[act.place]
