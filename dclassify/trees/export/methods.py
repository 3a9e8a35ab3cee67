"""The estimators' methods that export a fitted tree. Each imports its libraries when called."""

from typing import TYPE_CHECKING

import pandas as pd
from sklearn.utils.validation import check_is_fitted

from dclassify.base import Learner, check_integer
from dclassify.io.files import Address
from dclassify.trees.export import LISTED_LEVELS
from dclassify.trees.tree import Tree

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from dclassify.trees.export.wording import Wording


class Exports(Learner):
    tree_: Tree

    def to_text(self, max_depth: int | None = None, max_levels: int | None = LISTED_LEVELS) -> str:
        """An indented line per node: its number, condition, prediction and rows. `*` is a leaf.

        A condition names its `max_levels` commonest levels, or with None all, and counts the rest.
        """
        from dclassify.trees.export.listing import as_text

        return as_text(self._wording(max_depth, max_levels), max_depth, max_levels)

    def to_rules(self, max_levels: int | None = LISTED_LEVELS) -> pd.DataFrame:
        """A row per leaf: the rule that leads there, its rows and its prediction.

        A condition names its `max_levels` commonest levels, or with None all, and counts the rest.
        """
        from dclassify.trees.export.listing import rule_table

        return rule_table(self._wording(max_levels=max_levels), max_levels)

    def plot_tree(self, ax: "Axes | None" = None, max_depth: int | None = None) -> "Axes":
        """Draw the tree with Matplotlib: by default, as many levels as have at most 64 leaves.

        A caption says so if deeper levels are left out.
        """
        from dclassify.trees.export.picture import draw_tree

        return draw_tree(self._wording(max_depth), max_depth, ax)

    def to_image(self, path: Address, max_depth: int | None = None) -> None:
        """Write the picture of `plot_tree` to a .png, .svg or .pdf file."""
        from dclassify.trees.export.picture import save_picture

        save_picture(self._wording(max_depth), max_depth, path)

    def to_excel(self, path: Address) -> None:
        """Write a workbook: a sheet laid out as the tree, the rules and the parameters."""
        from dclassify.trees.export.workbook import write_workbook

        write_workbook(self._wording(), self.get_params(deep=False), path)

    def _wording(self, max_depth: int | None = None, max_levels: int | None = None) -> "Wording":
        from dclassify.trees.export.wording import Wording

        check_is_fitted(self)
        check_integer("max_depth", max_depth, at_least=0, also=[None])
        check_integer("max_levels", max_levels, at_least=1, also=[None])
        return Wording(self.tree_, self.schema_)
