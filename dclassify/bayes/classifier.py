"""Naive Bayes, plain and tree-augmented.

Training is a fixed handful of passes: class totals, fine bins, values and, with links, pairs of
values and the linked tables. Only counts cross the network, and their size ignores the rows.
Each class is counted in rows, so its total weight enters the prior and nothing else.
"""

import copy
import math
from collections.abc import Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from dclassify.base import (
    Classifier,
    Prediction,
    check_choice,
    check_integer,
    check_number,
    warn_if_set,
)
from dclassify.base.state import require
from dclassify.bayes.forest import NO_PARENT, Link, best_forest, find_cycle
from dclassify.bayes.links import CRITERIA, check_width, count_information, link_table
from dclassify.bayes.network import learn_network, with_gaps
from dclassify.data.block import Block
from dclassify.data.schema import listing
from dclassify.data.table import Rows, Table
from dclassify.discrete.coding import check_discretizer, count_margins, learn_coding
from dclassify.discrete.tally import Tally, start_tally
from dclassify.discrete.wording import value_labels
from dclassify.engine import Job

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Name = str | int
Pairs = Sequence[Sequence[Name]]


class NaiveBayesClassifier(Classifier):
    """Naive Bayes on discretised columns, each of which may also depend on one other column.

    Parameters
    ----------
    links : "tree" learns the best forest of links, and None gives plain naive Bayes. A list of
        pairs of columns (names or positions) links just those.
    criterion : how a link is scored: "aic", "bic", or "mic", the conditional mutual information.
    threshold : a link is learned only if its score is above this.
    discretizer : how numbers are cut: "equal_width", "equal_count", or the cuts that are best for
        the class by "chi2", "gini" or "misclassification".
    n_bins : the most intervals of a numeric column. "auto" takes as many as the rows bear out.
    max_levels : the most values of a category. The rarest levels beyond it are pooled.
    alpha : the rows added to every count, to smooth the tables.
    missing : a missing value is summed out. With "learn", that it is missing is evidence too, in
        the columns where it tells the class; with "blend" it is not.
    class_weight : None, "balanced" or a dict by class.

    Attributes
    ----------
    links_ : DataFrame with every pair of columns, its scores, and whether it is `linked`. It has
        no rows if `links` is None.
    """

    model_name = "bayes"
    _added_parameters: ClassVar[dict[str, Any]] = {"missing": "blend"}

    def __init__(
        self,
        links: str | Pairs | None = "tree",
        *,
        criterion: str = "aic",
        threshold: float = 0.0,
        discretizer: str = "gini",
        n_bins: int | str = "auto",
        max_levels: int = 256,
        alpha: float = 1.0,
        missing: str = "learn",
        class_weight: Any = None,
    ) -> None:
        self.links = links
        self.criterion = criterion
        self.threshold = threshold
        self.discretizer = discretizer
        self.n_bins = n_bins
        self.max_levels = max_levels
        self.alpha = alpha
        self.missing = missing
        self.class_weight = class_weight

    @property
    def linked_pairs_(self) -> list[tuple[str, str]]:
        """The links, as (parent, child)."""
        names = self.schema_.names
        return [(names[parent], names[child]) for parent, child in self.network_.links]

    def add_link(
        self, first: Name, second: Name, X: Any, y: Any, sample_weight: Any = None
    ) -> Self:
        """`set_links` with one link more. A link that would close a cycle is refused."""
        check_is_fitted(self)
        return self.set_links([*self.linked_pairs_, (first, second)], X, y, sample_weight)

    def remove_link(
        self, first: Name, second: Name, X: Any, y: Any, sample_weight: Any = None
    ) -> Self:
        """`set_links` with one link fewer."""
        check_is_fitted(self)
        ends = {self.schema_.names[self._position(end)] for end in (first, second)}
        kept = [pair for pair in self.linked_pairs_ if set(pair) != ends]
        if len(kept) == len(self.linked_pairs_):
            raise ValueError(f"{first!r} and {second!r} are not linked. See linked_pairs_.")
        return self.set_links(kept, X, y, sample_weight)

    def set_links(
        self, links: str | Pairs | None, X: Any, y: Any, sample_weight: Any = None
    ) -> Self:
        """Replace the links and count the tables again from the training table, given as to `fit`.

        The intervals and link scores stay. If this fails, the model stays as it was.
        """
        self._with_links(links)  # refuses a cycle before the table is read
        with Table(X, y, sample_weight, schema=self.schema_) as table:
            self.__dict__ = table.run(self._relinked(links, table.rows)).__dict__
        return self

    def _relinked(self, links: str | Pairs | None, rows: Rows) -> Job[Self]:
        """`set_links` as a job that returns a new model, for a `Table` opened with `schema_`."""
        edited = self._with_links(links)
        ours, theirs = self.schema_, rows.schema
        if theirs.columns != ours.columns or not np.array_equal(theirs.classes, ours.classes):
            raise ValueError(
                "The table's columns or classes differ from the model's. Give its training table."
            )
        tally = yield from start_tally((yield from edited._training_rows(rows)))
        yield from edited._link(tally, self.links_ if len(self.links_) else None)
        return edited

    def probability_table(self, column: Name) -> pd.DataFrame:
        """P(value | parent's value, class), with a column for each class."""
        check_is_fitted(self)
        child = self._position(column)
        axes = [at for at in (int(self.network_.parents[child]), child) if at != NO_PARENT]
        labels = [value_labels(self.coding_, at, self.schema_.columns[at]) for at in axes]
        index = pd.MultiIndex.from_product(labels, names=[self.schema_.names[at] for at in axes])
        table = self.network_.table(child).reshape(len(index), -1)
        return pd.DataFrame(table, index if axes[1:] else index.get_level_values(0), self.classes_)

    def plot_network(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the network, with the score of each link."""
        from dclassify.bayes.drawing import draw_network

        check_is_fitted(self)
        schema, parents = self.schema_, self.network_.parents
        return draw_network(parents, schema.names, schema.target_names[0], self._link_scores(), ax)

    def _check_parameters(self) -> None:
        _check_links(self.links)
        check_choice("criterion", self.criterion, CRITERIA)
        check_number("threshold", self.threshold)
        check_discretizer(self.discretizer, self.n_bins)
        check_integer("max_levels", self.max_levels, at_least=2)
        check_number("alpha", self.alpha, above=0)
        check_choice("missing", self.missing, ["learn", "blend"])

    def _check_state(self) -> None:
        self.coding_.check(self.schema_)
        self.network_.check(self.coding_.sizes, self.schema_.n_classes)
        n_pairs = math.comb(self.schema_.n_columns, 2)
        is_whole = len(self.links_) == n_pairs or not (len(self.links_) or self.network_.links)
        require(is_whole and {*CRITERIA, "linked"} <= set(self.links_), "the table of links")

    def _learn(self, rows: Rows) -> Job[None]:
        self._given_links()  # refuses bad links before the first pass
        if self.links is None:
            warn_if_set(self, ["criterion", "threshold"], "without links")
        elif self.links != "tree":
            warn_if_set(self, ["threshold"], "on links that are given")
        tally = yield from start_tally(rows)
        self.coding_ = yield from learn_coding(
            tally.in_rows(), self.discretizer, self.n_bins, self.max_levels
        )
        yield from self._link(tally, None)

    def _link(self, tally: Tally, scores: pd.DataFrame | None) -> Job[None]:
        coding, names = self.coding_, self.schema_.names
        prior, tally = tally.totals.class_weights / tally.totals.weight, tally.in_rows()
        margins = yield from count_margins(tally, coding)
        if scores is None:
            found = np.empty((2, 0))
            if self.links is not None:
                found = yield from count_information(tally, coding, margins)
            n_classes = int(np.count_nonzero(tally.totals.class_weights))
            scores = link_table(names, coding.sizes, n_classes, found)
        links = self._given_links()
        if links is None:
            links = best_forest(len(names), scores[self.criterion].to_numpy(), self.threshold)
        self.network_ = yield from learn_network(tally, coding, margins, links, self.alpha, prior)
        if self.missing == "learn":
            self.network_ = yield from with_gaps(self.network_, tally, coding, margins, self.alpha)
        linked = np.zeros(len(scores), bool)
        linked[[_pair_number(len(names), link) for link in links]] = True
        self.links_ = scores.assign(linked=linked)

    def _predict(self, block: Block) -> Prediction:
        return Prediction.from_scores(self.network_.probabilities(self.coding_.apply(block)))

    def _describe(self) -> list[str]:
        pairs = zip(self.linked_pairs_, self._link_scores().values(), strict=True)
        lines = [f"  {a} -> {b} ({self.criterion} {score:.5g})" for (a, b), score in pairs]
        gaps = [self.schema_.names[at] for at in self.network_.gaps]
        told = [f"Being missing tells the class in: {listing(gaps)}"] if gaps else []
        return [f"Links: {len(lines)}", *lines, *told]

    def _tables(self) -> dict[str, pd.DataFrame]:
        classes = pd.DataFrame({"class": self.classes_, "prior": self.network_.prior})
        pairs = self.links_.sort_values(self.criterion, ascending=False, kind="stable")
        return ({"Pairs": pairs} if len(pairs) else {}) | {"Classes": classes}

    def _link_scores(self) -> dict[int, float]:
        """The score of each link, by its child."""
        scores, n_columns = self.links_[self.criterion].to_numpy(), self.schema_.n_columns
        return {link[1]: scores[_pair_number(n_columns, link)] for link in self.network_.links}

    def _with_links(self, links: str | Pairs | None) -> Self:
        check_is_fitted(self)
        edited = copy.copy(self)
        edited.links = copy.deepcopy(links)
        edited._check_parameters()
        edited._given_links()
        return edited

    def _given_links(self) -> list[Link] | None:
        """The links that the parameter names, or None if they are to be learned."""
        if self.links is None:
            return []
        check_width(self.schema_.n_columns)
        if isinstance(self.links, str):
            return None
        ends = [(self._position(first), self._position(second)) for first, second in self.links]
        links = list(dict.fromkeys((min(pair), max(pair)) for pair in ends))
        if cycle := [self.schema_.names[at] for at in find_cycle(self.schema_.n_columns, links)]:
            raise ValueError(
                f"Linking {cycle[0]!r} and {cycle[-1]!r} would close the cycle "
                f"{' - '.join([*cycle, cycle[0]])}. Remove one of those links."
            )
        return links

    def _position(self, column: Name) -> int:
        inputs = self.schema_.inputs
        is_position = isinstance(column, Integral) and 0 <= int(column) < len(inputs)
        return self.schema_.position(inputs[int(column)] if is_position else str(column))


def _check_links(links: Any) -> None:
    if links is None or isinstance(links, str):
        check_choice("links", links, ["tree", None])
    elif not isinstance(links, list | tuple) or not all(
        isinstance(pair, list | tuple) and len(pair) == 2 for pair in links
    ):
        raise ValueError(f"links must be 'tree', None or a list of column pairs, not {links!r}.")


def _pair_number(n_columns: int, link: Link) -> int:
    """The place of a link in the order of `np.triu_indices`."""
    first, second = sorted(link)
    return first * (2 * n_columns - first - 3) // 2 + second - 1
