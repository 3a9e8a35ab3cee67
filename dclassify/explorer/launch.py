"""Starting and stopping the explorer."""

import secrets
import threading
import webbrowser
from contextlib import ExitStack
from importlib.util import find_spec
from typing import Any, Self

from dclassify.base import check_integer
from dclassify.bayes import NaiveBayesClassifier
from dclassify.explorer.network_page import NetworkPage
from dclassify.explorer.page import Page
from dclassify.explorer.saving import ModelFile
from dclassify.explorer.tree_page import TreePage
from dclassify.io.files import Address
from dclassify.trees import DecisionTreeClassifier, DecisionTreeRegressor


class Explorer:
    """Serves a model's editor at `url` in the background, until `close` or the end of a `with`.

    Parameters
    ----------
    model : a decision tree or a `NaiveBayesClassifier`, which is not changed. A tree that is not
        fitted starts as a bare root, and a network is fitted first.
    data, target, sample_weight : as for `fit`. A fitted model knows its target's name.
    test : a second table, with the target's column, on which the error is shown too
    holdout : or a share of `data` that is kept out of every count, for the same purpose
    out : the model file that Save writes. If another program writes it meanwhile, Save takes an
        unused name beside it. Without `out`, Save downloads the file.
    port : on 127.0.0.1. By default, any that is free.
    """

    def __init__(
        self,
        model: Any,
        data: Any,
        target: Any = None,
        sample_weight: Any = None,
        *,
        test: Any = None,
        holdout: float = 0.0,
        out: Address | None = None,
        port: int = 0,
    ) -> None:
        page_type = page_for(model)
        check_integer("port", port, at_least=0, below=2**16)
        if test is not None and holdout:
            raise ValueError("Give either a test table or a holdout, not both.")
        if find_spec("flask") is None:
            raise ImportError("The explorer needs Flask: pip install 'dclassify[explorer]'.")
        from dclassify.explorer.server import create_app, listen, serving

        token, self._finished = secrets.token_urlsafe(24), threading.Event()
        self._out = None if out is None else ModelFile(out)
        with ExitStack() as stack:
            listener = stack.enter_context(listen(port))  # before a long read of the table
            self._page = page_type(model, data, target, sample_weight, holdout)
            stack.callback(self._page.close)
            if test is not None:
                self._page.test_on(test, sample_weight if isinstance(sample_weight, str) else None)
            app = create_app(self._page, token, self._out, self._finished)
            stack.enter_context(serving(app, listener))
            self.url = "http://{}:{}/{}/".format(*listener.getsockname(), token)
            self._running = stack.pop_all()

    @property
    def model(self) -> Any:
        """The model as the page shows it now."""
        return self._page.model

    def wait(self) -> Any:
        """Wait for the page's Finish button or for Ctrl-C, and return the edited model.

        After Ctrl-C, unsaved edits are written to `out` or, if that exists, to a name beside it.
        """
        try:
            while not self._finished.wait(0.5):  # an endless wait is deaf to Ctrl-C on Windows
                pass
        except KeyboardInterrupt:
            if self._out and not self._page.is_saved:
                self._out.save(self.model, replace=False)
                print(f"Saved the last edits as {self._out}", flush=True)
        return self.model

    def close(self) -> None:
        """Stop the server and free the table. `model` stays available."""
        self._running.close()
        self._finished.set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def explore(
    model: Any,
    data: Any,
    target: Any = None,
    sample_weight: Any = None,
    *,
    browser: bool = True,
    **options: Any,
) -> Any:
    """Edit a model in the browser, and return it after the page's Finish button or Ctrl-C.

    The arguments are those of `Explorer`. With `browser=False` the address is only printed.
    """
    with Explorer(model, data, target, sample_weight, **options) as explorer:
        print(f"The explorer is at {explorer.url}", flush=True)
        if browser:
            webbrowser.open(explorer.url)
        return explorer.wait()


def page_for(model: Any) -> type[Page]:
    if isinstance(model, DecisionTreeClassifier | DecisionTreeRegressor):
        return TreePage
    if isinstance(model, NaiveBayesClassifier):
        return NetworkPage
    raise ValueError(
        f"The explorer edits decision trees and Bayes networks, not a {type(model).__name__}."
    )
