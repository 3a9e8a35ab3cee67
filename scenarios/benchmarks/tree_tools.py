"""Pruning on adult, several targets on energy_efficiency, and the explorer's clicks on flights."""

import shutil
import time

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeRegressor

import dclassify as dc
from scenarios.benchmarks.harness import equal_threads, load_split, make_parser, print_table, timed

# Playwright's own waiting polls, at intervals that grow to half a second.
UNTIL_IDLE = """new Promise((done) => {
    const check = () => document.body.ariaBusy === "false" && done();
    new MutationObserver(check).observe(document.body, { attributes: true });
    check();
})"""


def pruning(folder):
    train, test = load_split(folder, "adult")
    fitting, checking = train[: len(train) * 3 // 4], train[len(train) * 3 // 4 :]

    def fitted(table, **parameters):
        return dc.DecisionTreeClassifier(random_state=0, **parameters).fit(table, "target")

    def error(model, table):
        return 100 * (model.predict(table) != table["target"]).mean()

    # The coefficient is chosen on the last quarter of the training rows, never on the test rows.
    grid = [1e-5, 2e-5, 5e-5, 1e-4, 2e-4, 5e-4, 1e-3]
    alpha = min(grid, key=lambda each: error(fitted(fitting, ccp_alpha=each), checking))
    records = []
    for parameters in (
        {},
        {"ccp_alpha": alpha},
        {"pruning": "reduced_error"},
        {"pruning": "reduced_error", "cv": 5, "cv_repeats": 2},
    ):
        seconds, model = timed(fitted, train, **parameters, repeats=2)
        figures = {"leaves": model.get_n_leaves(), "test error %": error(model, test)}
        records.append({"parameters": parameters, **figures, "fit s": seconds})
    print_table("Pruning on adult", records)


def targets(folder):
    table = pd.read_parquet(folder / "energy_efficiency.parquet").sample(frac=1, random_state=0)
    X, Y = table.iloc[:, :-2].to_numpy(), table.iloc[:, -2:].to_numpy()
    models = {"scikit-learn": DecisionTreeRegressor(random_state=0)}
    for distance in ("euclidean", "manhattan", "cosine"):
        models[distance] = dc.DecisionTreeRegressor(distance=distance, random_state=0)
    records = []
    for name, model in models.items():
        predicted, seconds = np.empty_like(Y), []
        for fold in range(10):
            test = np.arange(len(Y)) % 10 == fold
            seconds.append(timed(model.fit, X[~test], Y[~test])[0])
            predicted[test] = model.predict(X[test])
        rmse = np.sqrt(np.mean((predicted - Y) ** 2))
        records.append({"tree": name, "RMSE": rmse, "fit ms": 1000 * np.median(seconds)})
    print_table("Two targets of energy_efficiency, 10 folds", records)


def explorer(folder):
    from playwright.sync_api import sync_playwright

    flights = pd.read_parquet(folder / "flights.parquet")
    records = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_default_timeout(300_000)

        def act(name, selector, value=None):
            """Until the whole page is up to date, with the candidates and the pruning curve."""
            start = time.perf_counter()
            page.click(selector) if value is None else page.locator(selector).fill(value)
            page.evaluate(UNTIL_IDLE)
            seconds = time.perf_counter() - start
            size = page.inner_text("#leaves dd, #links dd")
            records.append({"click": name, "leaves or links after": size, "seconds": seconds})

        tree = dc.DecisionTreeClassifier(max_leaf_nodes=500, random_state=0).fit(flights, "target")
        with dc.Explorer(tree, flights) as served:
            page.goto(served.url)
            page.wait_for_selector("body[aria-busy=false]")
            act("choose a child", "#children .card >> nth=0")
            act("choose the root", "#parent .card")
            act("prune", "#slider", "20")
            act("undo", "#undo")
            act("choose a child", "#children .card >> nth=0")
            act("open a column's histogram", "#candidates button:text('Adjust') >> nth=0")
            act("split at given cuts", "#custom button:text('Split')")
            act("split at the best", "#candidates button:text('Split') >> nth=1")
            act("grow three levels", "#grow")
            act("cut", "#cut")
            page.fill("[name=max_depth]", "")
            act("grow 500 more leaves", "#grow")
        with dc.Explorer(dc.NaiveBayesClassifier(), flights, "target") as served:
            page.goto(served.url)
            page.wait_for_selector("body[aria-busy=false]")
            act("remove a link", "#pairs li.linked button >> nth=0")
            act("add a link", "#pairs button.accent >> nth=0")
    print_table("The explorer on flights, in headless Chromium", records)


PARTS = {part.__name__: part for part in (pruning, targets, explorer)}

if __name__ == "__main__":
    parser = make_parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    arguments = parser.parse_args()
    with equal_threads(arguments.threads):
        for part in arguments.parts:
            PARTS[part](arguments.data)
