"""Back and forward through the objects that were shown."""

from pathlib import Path

from h5studio.gui.subject import Place

_LONGEST = 500


class History:
    def __init__(self) -> None:
        self._before: list[Place] = []
        self._after: list[Place] = []
        self._current: Place | None = None

    @property
    def can_go_back(self) -> bool:
        return bool(self._before)

    @property
    def can_go_forward(self) -> bool:
        return bool(self._after)

    def visit(self, place: Place) -> None:
        if place != self._current:
            if self._current:
                self._before = [*self._before[-_LONGEST:], self._current]
            self._current, self._after = place, []

    def back(self) -> Place:
        return self._step(self._before, self._after)

    def forward(self) -> Place:
        return self._step(self._after, self._before)

    def forget(self, file: Path) -> None:
        self._before = [place for place in self._before if place[0] != file]
        self._after = [place for place in self._after if place[0] != file]
        if self._current and self._current[0] == file:
            self._current = self._before.pop() if self._before else None

    def _step(self, towards: list[Place], behind: list[Place]) -> Place:
        if self._current:
            behind.append(self._current)
        self._current = towards.pop()
        return self._current
