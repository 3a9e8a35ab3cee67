"""Model integration: the program against SciPy, its speed against plain PuLP, and its accuracy."""

import time

import highspy
import numpy as np
import pandas as pd
import pulp
from scipy.optimize import linprog
from sklearn.model_selection import train_test_split

import dclassify as dc
from scenarios.benchmarks.harness import equal_threads, make_parser, print_table, timed
from scenarios.synthetic import make_arrays

N_MEMBERS = 20
TASKS = ("classification", "regression")


def make_table(task, n_rows, seed):
    """For regression the target is the class number out of 1,000, a noisy curve of the columns."""
    features, classes = make_arrays(n_rows, 8, 2 if task == "classification" else 1000, seed)
    return features, classes if task == "classification" else classes / 1000


def fit_members(task):
    """Trees of several depths, each fitted on rows of its own, so that all are worth weight."""
    tree = dc.DecisionTreeClassifier if task == "classification" else dc.DecisionTreeRegressor
    return [
        (
            f"tree{seed}",
            tree(max_depth=7 + seed % 4, random_state=0).fit(*make_table(task, 10_000, seed)),
        )
        for seed in range(1, N_MEMBERS + 1)
    ]


def integration(task, members, **options):
    kind = dc.IntegrationClassifier if task == "classification" else dc.IntegrationRegressor
    return kind(members, cv="prefit", random_state=0, **options)


def error_matrix(task, members, X, y):
    """+1 where a member is right and -1 where it is wrong, or prediction less target."""
    said = np.column_stack([member.predict(X) for _, member in members])
    return (
        np.where(said == y[:, None], 1.0, -1.0) if task == "classification" else said - y[:, None]
    )


def scipy_objective(matrix, nu):
    n, m = matrix.shape
    if nu is None:
        equal = np.block([[matrix, -np.eye(n), np.eye(n)], [np.ones(m), np.zeros(2 * n)]])
        return linprog(np.r_[[0] * m, [1 / n] * 2 * n], A_eq=equal, b_eq=np.r_[[0] * n, 1]).fun
    rows = np.hstack([-matrix, np.ones((n, 1)), -np.eye(n)])
    bounds = [(0, None)] * m + [(None, None)] + [(0, None)] * n
    costs, total = np.r_[[0] * m, -1, [1 / n / nu] * n], [np.r_[[1] * m, [0] * (n + 1)]]
    return -linprog(costs, rows, np.zeros(n), total, [1], bounds).fun


def plain_pulp(matrix, nu, limit):
    """A constraint per row. Gives whether HiGHS reached the optimum within `limit` seconds."""
    n, m = matrix.shape
    problem = pulp.LpProblem("plain", pulp.LpMinimize)
    weights = [problem.add_variable(f"a{j}", 0) for j in range(m)]
    over = [problem.add_variable(f"o{i}", 0) for i in range(n)]
    if nu is None:
        under = [problem.add_variable(f"u{i}", 0) for i in range(n)]
        problem += pulp.lpSum(over + under)
        for row, high, low in zip(matrix.tolist(), over, under, strict=True):
            problem += pulp.lpDot(row, weights) - high + low == 0
    else:
        margin = problem.add_variable("rho")
        problem += pulp.lpSum(over) - n * nu * margin
        for row, slack in zip(matrix.tolist(), over, strict=True):
            problem += pulp.lpDot(row, weights) + slack - margin >= 0
    problem += pulp.lpSum(weights) == 1
    problem.solve(pulp.HiGHS(msg=False, timeLimit=limit))
    return problem.solverModel.getModelStatus() == highspy.HighsModelStatus.kOptimal


def compare_objectives(options):
    records = []
    for task in TASKS:
        members = fit_members(task)
        for n_rows in (500, 2_500):  # the exact program, and cutting planes
            X, y = make_table(task, n_rows, 0)
            model = integration(task, members, tol=1e-7).fit(X, y)
            theirs = scipy_objective(error_matrix(task, members, X, y), getattr(model, "nu_", None))
            difference = abs(model.objective_ - theirs)
            records.append(
                {"task": task, "rows": n_rows, "SciPy": theirs, "difference": difference}
            )
    print_table("Objective", records)


def compare_speed(options):
    for task in options.tasks:
        members = fit_members(task)
        X, y = make_table(task, options.rows, 0)
        few = X[: options.plain_rows], y[: options.plain_rows]
        integration(task, members).fit(X[:5000], y[:5000])  # compiles
        seconds, model = timed(integration(task, members).fit, X, y)
        record = {"task": task, "seconds": seconds, "gap": model.gap_}
        record["members with weight"] = np.count_nonzero(model.weights_)
        record |= {"best member's error": model.errors_.min(), "error": held_out_error(model, task)}
        if options.plain_limit:
            matrix, started = error_matrix(task, members, *few), time.process_time()
            solved = plain_pulp(matrix, getattr(model, "nu_", None), options.plain_limit)
            record |= {"plain CPU seconds": time.process_time() - started, "plain solved": solved}
        print_table(f"{options.rows:,} rows, and {options.plain_rows:,} in plain PuLP", [record])


def held_out_error(model, task):
    X, y = make_table(task, 200_000, 99)
    said = model.predict(X)
    return float(np.mean(said != y if task == "classification" else np.abs(said - y)))


def unlike_learners():
    forest = dc.BaggingClassifier(dc.DecisionTreeClassifier(max_features="sqrt"), 50)
    return [
        ("forest", forest),
        ("svm", dc.SVC(C=10)),
        ("knn", dc.KNeighborsClassifier()),
        ("network", dc.NeuralNetworkClassifier()),
        ("bayes", dc.NaiveBayesClassifier(links="tree")),
    ]


def compare_accuracy(options):
    records = []
    for name in options.tables:
        table = pd.read_parquet(options.data / f"{name}.parquet")
        splits = []
        for seed in range(5):
            train, test = train_test_split(table, stratify=table["target"], random_state=seed)
            model = dc.IntegrationClassifier(unlike_learners(), random_state=seed)
            model.fit(train, "target")
            best = model.estimators_[model.errors_.argmin()]
            splits.append([100 * each.score(test, "target") for each in (best, model)])
        alone, mixed = np.mean(splits, axis=0).tolist()
        worst = float(np.diff(splits).min())
        scores = {"best member, %": alone, "integration, %": mixed, "gain": mixed - alone}
        records.append({"table": name, **scores, "least gain of a split": worst})
    print_table("Test accuracy over five splits", records)


def main():
    parts = {"objective": compare_objectives, "speed": compare_speed, "accuracy": compare_accuracy}
    parser = make_parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--tables", nargs="+", default=["satimage", "spam", "letter"])
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--plain-rows", type=int, default=100_000)
    parser.add_argument("--plain-limit", type=float, default=120, help="for HiGHS; 0 skips it")
    options = parser.parse_args()
    with equal_threads(options.threads):
        for part in options.parts:
            parts[part](options)


if __name__ == "__main__":
    main()
