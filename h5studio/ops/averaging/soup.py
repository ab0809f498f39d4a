"""The greedy soup (Wortsman et al., 2022): best fold first, then each that does no harm."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from h5studio.core.plans import Report, Table
from h5studio.core.text import counted, listed
from h5studio.models.running.scores import Score
from h5studio.ops.averaging.verdict import figure_of, measure_of, merit

Shares = tuple[float, ...]  # 1 for each fold that is in, else 0


class Soup(NamedTuple):
    shares: Shares
    report: Report


def cook(score: Callable[[Shares], Score], labels: Sequence[str], data: str) -> Soup:
    def shares(chosen: Sequence[int]) -> Shares:
        return tuple(float(at in chosen) for at in range(len(labels)))

    alone = [score(shares([at])) for at in range(len(labels))]
    first, *others = sorted(range(len(labels)), key=lambda at: -merit(alone[at]))
    chosen, best = [first], alone[first]
    rows = [(labels[first], figure_of(best), figure_of(best), "yes")]
    for at in others:
        tried = score(shares([*chosen, at]))
        if is_in := merit(tried) >= merit(best):
            chosen, best = [*chosen, at], tried
        rows.append((labels[at], figure_of(alone[at]), figure_of(tried), "yes" if is_in else "no"))
    columns = ("Fold", f"{measure_of(best).capitalize()} alone", "Soup with it", "Went in")
    names = listed([labels[at] for at in chosen], most=len(labels))
    fact = ("In the soup", f"{len(chosen)} of {counted(len(labels), 'fold')}: {names}")
    notes = [f"The folds were chosen on {data}, so the soup may score lower on other rows."]
    notes += ["Every other fold made it worse, so the soup is the best fold."] * (len(chosen) == 1)
    table = Table("Soup", columns, tuple(rows))
    return Soup(shares(chosen), Report("", (fact,), (table,), tuple(notes)))
