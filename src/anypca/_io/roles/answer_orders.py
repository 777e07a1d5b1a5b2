"""Which columns of labels hold answers on a scale."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from anypca._data.answers import in_order, is_no_answer, is_on_scale
from anypca._notice import some


def given_scales(order: Iterable[str]) -> list[list[str]]:
    return [re.split(r"\s*<\s*" if " < " in scale else r"\s*,\s*", scale) for scale in order]


def find_orders(
    label_counts: Mapping[str, Mapping[str, int]],
    declared: Mapping[str, Sequence[str] | None],
    given: tuple[str, ...],
    notes: list[str],
) -> dict[str, list[str]]:
    """Each such column's labels from the lowest, with any "Don't know" last.

    ``declared`` are a typed format's orders, and ``given`` the user's.
    """
    scales, used, orders = given_scales(given), set(), {}
    unanswered = Counter[str]()
    strays: dict[str, list[str]] = {}
    for name, counts in label_counts.items():
        declared_scale = [label for label in declared.get(name) or () if not is_no_answer(label)]
        if order := in_order(counts, [*scales, declared_scale]):
            used |= {place for place, scale in enumerate(scales) if is_on_scale(order, scale)}
            off_scale = {label: count for label, count in counts.items() if label not in order}
            orders[name] = [*order, *off_scale]
            unanswered.update(off_scale)
        elif 1 in counts.values() and in_order(
            [label for label in counts if counts[label] > 1], scales
        ):
            strays[name] = [label for label in counts if counts[label] == 1]
    if strays:
        notes.append(
            f"Warning: rare labels, such as {some(next(iter(strays.values())))}, keep "
            f"{some(list(strays))} from being ordered. Correct them, or name them with --missing."
        )
    if unanswered:
        notes.append(
            f"{unanswered.total():,} answer(s) are off the scale, and count as gaps in an ordinal "
            f"column: {some(sorted(unanswered))}."
        )
    if unused := [scale for place, scale in enumerate(given) if place not in used]:
        raise ValueError(f"no column has only the answers of --order {unused[0]!r}. List them all.")
    return orders
