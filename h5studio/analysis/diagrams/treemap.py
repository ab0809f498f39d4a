"""Laying a hierarchy out as a map, in which area stands for parameters."""

from collections.abc import Iterator

from h5studio.analysis.diagrams.records import HEADING, TOP, Box, Diagram, Parts, Wishes

_GAP = 3
_LEAST_FRAME = 96, 72  # what is smaller shows as one tile


def treemap(parts: Parts, wishes: Wishes) -> Diagram:
    boxes: list[Box] = []

    def place(box: Box) -> None:
        members = parts.all[box.part].members
        has_room = box.width >= _LEAST_FRAME[0] and box.height >= _LEAST_FRAME[1]
        is_frame = bool(members) and has_room and not wishes.folded.get(box.part)
        boxes.append(box._replace(is_frame=is_frame))
        if is_frame:
            width, height = box.width - _GAP, box.height - HEADING - _GAP / 2
            fill(Box(box.part, box.x + _GAP / 2, box.y + HEADING, width, height))

    def fill(room: Box) -> None:
        sizes = {member: parts.all[member].parameters for member in parts.all[room.part].members}
        for part, x, y, width, height, _ in _squarified(sizes, room):
            across, down = min(_GAP, width / 2), min(_GAP, height / 2)
            place(Box(part, x + across / 2, y + down / 2, width - across, height - down))

    fill(Box(wishes.root if wishes.root < len(parts.all) else TOP, 0, 0, *wishes.room))
    return Diagram(parts, boxes, [], *wishes.room)


def _squarified(sizes: dict[int, int], room: Box) -> Iterator[Box]:
    """Strips along the shorter side, each as long as makes its tiles more nearly square."""
    _, x, y, width, height, _ = room
    order = sorted(sizes, key=lambda part: -sizes[part])
    left, start = sum(sizes.values()), 0
    while start < len(order):
        side, length = min(width, height), max(width, height)
        stop, total, best = start, 0, float("inf")
        while stop < len(order):
            more = total + sizes[order[stop]]
            depth = length * more / left
            longest, shortest = (side * sizes[order[at]] / more for at in (start, stop))
            if (worst := max(longest / depth, depth / shortest)) > best:
                break
            stop, total, best = stop + 1, more, worst
        depth, along, is_column = length * total / left, 0.0, width >= height
        for part in order[start:stop]:
            share = side * sizes[part] / total
            if is_column:
                yield Box(part, x, y + along, depth, share)
            else:
                yield Box(part, x + along, y, share, depth)
            along += share
        rest = length * (left - total) / left
        x, y, width, height = (
            (x + depth, y, rest, height) if is_column else (x, y + depth, width, rest)
        )
        left, start = left - total, stop
