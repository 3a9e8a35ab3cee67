"""Choose a node's split.

Columns are tried in an order drawn from the node's seed, until `max_features` of them have proved
to vary and to do better than chance. The split of greatest merit wins, and among equals the one
tried first.
"""

import numpy as np

from dclassify.jit import inlined, subroutine
from dclassify.jit.intrinsics import eight_bytes
from dclassify.trees.kernels.candidates import (
    BY_CHANCE,
    list_marked,
    mark_occupied,
    put_lone_gaps_last,
    try_column,
)
from dclassify.trees.kernels.cuts import NO_CUT, ColumnHistogram
from dclassify.trees.kernels.grouping import branch_bins
from dclassify.trees.kernels.histograms import add_histogram, add_marked_histogram
from dclassify.trees.kernels.layout import (
    GAIN_RATIO,
    MISSING,
    NO_BRANCH,
    SHARE_BITS,
    SQUARES,
    STRIDE,
    TOTAL_BITS,
    BinnedRows,
    Plan,
    Record,
    Scratch,
)
from dclassify.trees.kernels.nodes import mix, node_impurity, node_rows

SMALL = 512  # up to this many entries, marking bins as they fill beats looking for them afterwards


@subroutine
def find_split(
    plan: Plan,
    sums: np.ndarray,
    extremes: np.ndarray,
    seed: np.uint64,
    binned: BinnedRows,
    entries: np.ndarray,
    histogram: np.ndarray,
    varies: np.ndarray,
    scratch: Scratch,
    split: Record,
) -> bool:
    """Write the node's best split to `split`, if it has one.

    `entries` are counted into `histogram` for a batch of the drawn columns, and erased from it
    again; pass none with a histogram that is complete. Columns that prove constant are struck from
    `varies`, which saves the node's descendants from trying them.
    """
    zoom, shuffled, drawn, cuts = scratch.zoom, scratch.shuffled, scratch.drawn, scratch.cuts
    n_present, weight = _list_channels(plan, sums, zoom, scratch.channels, cuts.terms[0])
    channels = scratch.channels[: n_present + plan.n_targets]
    node = _penalties(plan, sums, extremes, weight, n_present)
    is_small = 0 < len(entries) <= SMALL
    is_partial = histogram.shape[1] < plan.n_cells
    for index in range(len(shuffled)):
        shuffled[index] = index
    n_shuffled, n_drawn, wanted = 0, 0, plan.max_features
    while wanted and n_shuffled < len(shuffled):
        first = n_drawn
        end = first + (min(wanted, histogram.shape[1] // STRIDE) if is_partial else wanted)
        while n_drawn < end and n_shuffled < len(shuffled):
            index = _draw(seed, shuffled, np.int64(n_shuffled))  # type: ignore[arg-type]
            drawn[np.uintp(n_drawn)] = plan.columns[index]
            n_shuffled, n_drawn = n_shuffled + 1, n_drawn + varies[index]
        batch, candidates = drawn[first:n_drawn], scratch.candidates[first:n_drawn]
        for j in range(len(batch) if is_partial else 0):
            batch[j]["offset"], batch[j]["missing"] = j * STRIDE, j * STRIDE + MISSING
        if is_small:
            add_marked_histogram(plan, binned, zoom, entries, batch, histogram, scratch.marks)
        elif len(entries):
            add_histogram(plan, binned, zoom, entries, batch, histogram, np.bool_(False))
        for j in range(len(batch)):
            column, candidate, bins = batch[j], candidates[j], candidates[j]["order"]
            counts = ColumnHistogram(histogram, np.uintp(column["offset"]), channels, n_present)
            n_bins = np.int64(column["n_bins"])
            if not is_small:
                mark_occupied(counts, n_bins, scratch.marks[j])  # type: ignore[arg-type]
            n_occupied = list_marked(scratch.marks[j], n_bins, bins)  # type: ignore[arg-type]
            if plan.learns_missing and column["has_missing"]:
                bins[n_occupied] = MISSING
                n_occupied += _weight_in(counts, np.uintp(column["missing"])) > 0
            candidate["n_occupied"], candidate["gain"] = n_occupied, NO_CUT
            if n_occupied < 2:
                varies[column["index"]] = False
            else:
                try_column(plan, counts, column, sums, node, candidate, cuts)
                wanted -= candidate["gain"] != BY_CHANCE
        if len(entries):
            _erase(histogram, channels, plan.least_rows > 0, batch, candidates)
    best = _pick(plan, scratch.candidates[:n_drawn])
    if best < 0:
        return False
    column, candidate = drawn[best], scratch.candidates[best]
    _write_split(column, candidate, split)
    lacks_gaps = column["has_missing"] and split["route"][MISSING] == NO_BRANCH
    if lacks_gaps or not len(entries):
        counts = ColumnHistogram(histogram, np.uintp(column["offset"]), channels, n_present)
        _weigh_branches(counts, binned.codes, entries, candidate, split)
        if lacks_gaps and plan.learns_missing:
            split["route"][MISSING] = split["heaviest"]  # for gaps that only other nodes have seen
    return True


@inlined
def _list_channels(
    plan: Plan, sums: np.ndarray, zoom: np.ndarray, channels: np.ndarray, weights: np.ndarray
) -> tuple[int, int]:
    """List the labels present, and then the targets. Returns how many labels, and their weight."""
    n_present, weight = 0, 0
    for label in range(plan.n_labels):
        channels[np.uintp(n_present)], weights[label] = label, plan.channel_weights[label]
        n_present, weight = n_present + (sums[label] > 0), weight + sums[label]
    for target in range(plan.n_targets):
        channels[n_present + target] = channel = plan.n_labels + target
        weights[channel] = plan.channel_weights[channel] / zoom[target] / zoom[target]
    return n_present, weight


@inlined
def _penalties(
    plan: Plan, sums: np.ndarray, extremes: np.ndarray, weight: int, n_present: int
) -> tuple[int, float, float, float]:
    """The node's weight and rows, and the penalties for a branch and for a level."""
    n_rows = node_rows(plan, sums) / plan.whole
    if plan.max_branches == 2 and not plan.level_penalty:
        return weight, n_rows, 0.0, 0.0
    impurity = node_impurity(plan, sums, extremes)
    # As in BIC, a branch must remove ln(n) / n of the impurity. Rounding alone earns no branch.
    n = max(max(n_rows, weight / plan.unit_weight), 2.0)
    for_branch = max(plan.branch_penalty * np.log(n) / n, 1e-12) * weight * impurity
    # One cut follows only one direction among the classes, so it is not priced at their sum.
    if plan.criterion != SQUARES:
        impurity = 1.0 + (n_present > 2)
    elif not plan.n_targets:
        impurity = 0.0
        for label in range(plan.n_labels):
            impurity = max(impurity, 2 * (sums[label] / weight) * (1 - sums[label] / weight))
    # Unequal weights act like fewer rows, by this factor (Kish's design effect).
    unevenness = max(n_rows * (sums[len(sums) - 1] / weight) * (2.0**TOTAL_BITS / weight), 1.0)
    for_level = plan.level_penalty * unevenness * impurity * weight / max(n_rows - 1, 1.0)
    return weight, n_rows, for_branch, for_level


@inlined
def _draw(seed: np.uint64, shuffled: np.ndarray, n_shuffled: int) -> int:
    """One more step of a Fisher-Yates shuffle."""
    uniform, n_left = mix(seed, n_shuffled) >> np.uint64(32), np.uint64(len(shuffled) - n_shuffled)
    place = np.uintp(n_shuffled) + (uniform * n_left >> np.uint64(32))
    index, shuffled[place] = shuffled[place], shuffled[np.uintp(n_shuffled)]
    return index


@inlined
def _weight_in(counts: ColumnHistogram, cell: np.uintp) -> int:
    weight = 0
    for j in range(counts.n_present):
        weight += counts.histogram[counts.channels[j], cell]
    return weight


@inlined
def _pick(plan: Plan, candidates: np.ndarray) -> int:
    least_gain = plan.least_decrease
    if plan.criterion == GAIN_RATIO:
        total, count = 0.0, 0
        for j in range(len(candidates)):
            if candidates[j]["gain"] >= 0:
                total, count = total + candidates[j]["gain"], count + 1
        if count:  # the slack keeps equal gains from all falling under their own rounded average
            least_gain = max(least_gain, total / count * (1 - 1e-12))
    best, best_merit = -1, NO_CUT
    for j in range(len(candidates)):
        if candidates[j]["gain"] >= least_gain and candidates[j]["merit"] > best_merit:
            best, best_merit = j, candidates[j]["merit"]
    return best


@inlined
def _write_split(column: Record, candidate: Record, split: Record) -> None:
    if not column["is_category"]:
        put_lone_gaps_last(candidate)
    n_branches, route = candidate["n_branches"], split["route"]
    split["gain"], split["source"] = candidate["gain"], column["source"]
    split["n_branches"] = n_branches
    split["n_levels"] = column["n_bins"] if column["is_category"] else 0
    for level in range(split["n_levels"]):
        route[level] = NO_BRANCH
    route[MISSING] = NO_BRANCH
    for branch in range(n_branches):
        bins, end = branch_bins(candidate, branch), candidate["ends"][branch + 1]
        for i in range(len(bins)):
            route[bins[i]] = branch
        # A threshold goes to the middle of the empty bins between two branches.
        following = candidate["order"][end] if branch + 1 < n_branches else MISSING
        middle = (bins[len(bins) - 1] + following) // 2
        split["last_bin"][branch] = MISSING if following == MISSING else middle


@subroutine
def _weigh_branches(
    counts: ColumnHistogram,
    codes: np.ndarray,
    entries: np.ndarray,
    candidate: Record,
    split: Record,
) -> None:
    """Find the branches' shares of the weight: from the entries, or else from the histogram."""
    weights, route, n_branches = split["weight"], split["route"], split["n_branches"]
    for branch in range(n_branches):
        weights[branch] = 0
    first, second = 0, 0  # sums in registers do not wait for each other's stores
    for i in range(len(entries)):
        taken = route[codes[entries[i]["row"], np.uintp(split["source"])]]
        weight = entries[i]["weight"] * entries[i]["fraction"]
        first, second = first + weight * (taken == 0), second + weight * (taken == 1)
        if taken > 1:
            weights[taken] += weight
    weights[0], weights[1] = first, second
    for i in range(0 if len(entries) else candidate["n_occupied"]):
        code = candidate["order"][i]
        weights[route[code]] += _weight_in(counts, counts.first_cell + code)
    known, split["heaviest"] = 0, 0
    for branch in range(n_branches):
        known += weights[branch]
        if weights[branch] > weights[split["heaviest"]]:
            split["heaviest"] = branch
    for branch in range(n_branches):
        split["share"][branch] = np.int64(weights[branch] / known * (1 << SHARE_BITS) + 0.5)


@inlined
def _erase(
    histogram: np.ndarray,
    channels: np.ndarray,
    counts_rows: bool,
    columns: np.ndarray,
    candidates: np.ndarray,
) -> None:
    """Clear the occupied cells, eight bins at a time. Bin 0 stands in for those past the last."""
    for drawn in range(len(columns)):
        column, n_occupied = columns[drawn], candidates[drawn]["n_occupied"]
        offset, missing = np.uintp(column["offset"]), column["missing"]
        for start in range(0, n_occupied or 1, 8):
            word = eight_bytes(candidates[drawn]["order"], start)
            word &= (1 << 8 * (n_occupied - start)) - 1 if n_occupied - start < 8 else -1
            for j in range(len(channels) + counts_rows):
                cells = histogram[
                    np.uintp(channels[j] if j < len(channels) else len(histogram) - 1)
                ]
                cells[missing] = 0
                for k in range(8):
                    cells[offset + np.uintp(word >> 8 * k & 255)] = 0
