"""The circles that `--ids` names."""

from collections.abc import Iterable, Sequence

from ..errors import InputError
from ..io import Circle
from ..io.regions import format_location


def with_ids(circles: Iterable[Circle], ids: Sequence[str] | None, place: str) -> Iterable[Circle]:
    """The circles that have these ids, in the input's order. Without `ids`, all of them.

    A location is not taken for an id: in a BED file, one circle's location can be its neighbour's id.
    """
    if ids is None:
        return circles
    wanted, chosen, hints = set(ids), [], {}
    for circle in circles:
        if circle.id in wanted:
            chosen.append(circle)
        elif circle.fragments:
            location = format_location(circle.fragments)
            for name in wanted & {location, location.replace("(+)", "")}:
                hints[name] = f"; that is the location of the circle with the id {circle.id!r}"
    if absent := wanted - {circle.id for circle in chosen}:
        raise InputError(f"{place}: no usable circle has the id {min(absent)!r}{hints.get(min(absent), '')}")
    return chosen
