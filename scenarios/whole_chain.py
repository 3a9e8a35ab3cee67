"""From a table larger than the workers' memory to decisions with their reasons.

    python whole_chain.py loans/ results/ --rows 50000000 --workers 2 --memory 2GB

It trains the automatic model on the earlier loans, lets the costs of the two mistakes set the
threshold, judges the result on the last month, and writes that month's decisions. Run again after
an interruption, it goes on from its checkpoint. It needs no other file, so copy it anywhere.
"""

import argparse
from pathlib import Path

import dask
import numpy as np
import pandas as pd

import dclassify as dc

FILE_ROWS = 500_000
LAST_MONTH_ROWS = 20_000
COSTS = {"default": {"repaid": 5}}  # a bad loan costs as much as five good ones that are refused


def example_loans(first, n_rows):
    """Numbers, text and gaps. An income that was not stated is itself a sign of risk."""
    random = np.random.default_rng(first)
    income, amount = random.lognormal([10.5, 9], 0.5, (n_rows, 2)).round().T
    purpose = random.choice(["car", "house", "business", "study"], n_rows)
    age, unstated = random.integers(18, 80, n_rows), random.random(n_rows) < 0.1
    risk = 2 * np.log(amount / income) + (purpose == "business") + unstated + 30 / age - 0.5
    loans = {
        "loan": np.arange(first, first + n_rows),
        "income": np.where(unstated, np.nan, income),
        "amount": amount,
        "purpose": purpose,
        "age": age,
        "outcome": np.where(risk + random.logistic(size=n_rows) > 0, "default", "repaid"),
    }
    return pd.DataFrame(loans)


def write_example(folder, n_rows):
    (folder / "earlier").mkdir(parents=True)
    for first in range(0, n_rows, FILE_ROWS):
        loans = example_loans(first, min(FILE_ROWS, n_rows - first))
        loans.to_parquet(folder / "earlier" / f"{first:012}.parquet")
    example_loans(n_rows, min(n_rows, LAST_MONTH_ROWS)).to_parquet(folder / "last_month.parquet")


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table", type=Path, help="a folder; if it is absent, an example is written")
    parser.add_argument("results", type=Path, help="a folder")
    parser.add_argument("--rows", type=int, default=50_000_000, help="of the example")
    parser.add_argument("--effort", default="quick")
    parser.add_argument("--workers", type=int, default=2, help="0 for local threads")
    parser.add_argument("--memory", default="2GB", help="the limit of each worker")
    parser.add_argument("--scheduler", help="join a cluster whose workers see the folders")
    return parser.parse_args()


def main():
    options = parse_options()
    table, results = options.table.resolve(), options.results.resolve()
    if not table.exists():
        write_example(table, options.rows)
    results.mkdir(parents=True, exist_ok=True)
    earlier, last_month = table / "earlier", table / "last_month.parquet"
    dask.config.set({"dclassify.progress": True})
    workers = None if options.scheduler else options.workers
    with dc.connect(workers, options.scheduler, memory_limit=options.memory):
        risk = dc.AutoClassifier(options.effort, checkpoint=results / "progress")
        print(risk.fit(earlier, "outcome", ignore=["loan"]).describe())

        model = dc.ThresholdClassifier(risk, costs=COSTS, cv="prefit").fit(earlier, "outcome")
        dc.save(model, results / "loans.dcm")
        evaluation = dc.evaluate(model, last_month)
        evaluation.to_html(results / "last_month.html")
        print(f"Accuracy on new rows: {evaluation.measures['accuracy']:.4f}")
        print(f"Cost a loan: {evaluation.mean_cost:.4f}, from a risk of {model.threshold_:.3f}")

        dc.write_table(model.predict_table(last_month, keep="loan"), results / "decisions.parquet")
    loans = pd.read_parquet(last_month)
    print(dc.reasons(model, loans.head(3), top=2, background=loans).to_string())


if __name__ == "__main__":
    main()
