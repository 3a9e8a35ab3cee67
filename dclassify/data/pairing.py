"""Pairing labels, weights and groups that were given beside a table with its rows.

They pair by position, unless their index is the table's in another order.
"""

from typing import Any

import pandas as pd


def require_same_length(n_rows: int, n_values: int, name: str) -> None:
    if n_rows != n_values:
        raise ValueError(
            f"The table and its {name} have inconsistent numbers of samples: "
            f"{n_rows} and {n_values}."
        )


def in_order_of(index: pd.Index, values: Any, name: str) -> Any:
    """`values` in the order of the table's `index`, if they have its entries."""
    if not isinstance(values, pd.Series | pd.DataFrame):
        return values
    own = values.index
    if own.equals(index) or own.nlevels != index.nlevels or len(own) != len(index):
        return values
    if not (own.isin(index).all() and index.isin(own).all()):
        return values
    # If one of the two was renumbered after shuffling, it is the positions that belong together.
    if not own.is_unique or _may_be_renumbered(own) or _may_be_renumbered(index):
        raise order_is_ambiguous(name)
    return values.iloc[own.get_indexer(index)]


def order_is_ambiguous(name: str) -> ValueError:
    return ValueError(
        f"The table and its {name} have the same index in another order, and it is unclear which "
        "rows belong together. To pair them by index, make it a column of the table and pass its "
        "name. To pair them by position, pass an array."
    )


def _may_be_renumbered(index: pd.Index) -> bool:
    return isinstance(index, pd.RangeIndex) and index.start == 0 and index.step == 1
