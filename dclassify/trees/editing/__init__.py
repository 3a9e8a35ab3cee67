"""Growing and cutting a tree by hand, on its table."""

from dclassify.trees.editing.editor import TreeEditor

__all__ = ["TreeEditor"]
