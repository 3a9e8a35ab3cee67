"""Choose a node's split.

Columns are tried in an order drawn from the node's seed, until `max_features` of them have proved
to vary. The split of greatest merit wins, and among equals the one tried first. Merit is the gain
less the penalties for extra branches, or C4.5's gain ratio (Quinlan, 1993).
"""

import numpy as np

from dclassify.jit import inlined, subroutine
from dclassify.jit.intrinsics import lowest_bit
from dclassify.trees.kernels.cuts import (
    NO_CUT,
    ColumnHistogram,
    best_cut,
    count_in,
    weight_of,
    x_log_x,
)
from dclassify.trees.kernels.grouping import add_branches, branch_bins, order_levels
from dclassify.trees.kernels.histograms import add_histogram, add_marked_histogram
from dclassify.trees.kernels.layout import (
    GAIN_RATIO,
    MISSING,
    NO_BRANCH,
    SHARE_BITS,
    BinnedRows,
    GrowingTree,
    Plan,
    Record,
    Scratch,
)
from dclassify.trees.kernels.nodes import mix, node_impurity, node_rows, node_weight

TINY = 64  # up to this many entries, marking bins as they fill beats looking for them afterwards


@subroutine
def find_split(
    plan: Plan,
    tree: GrowingTree,
    node: int,
    binned: BinnedRows,
    entries: np.ndarray,
    histogram: np.ndarray,
    varies: np.ndarray,
    scratch: Scratch,
    split: Record,
) -> bool:
    """Write the node's best split to `split`, if it has one.

    `entries` are first counted into `histogram`, for the drawn columns only, and erased from it
    afterwards; pass none with a histogram that is complete. Columns that prove constant are struck
    from `varies`, which saves the node's descendants from trying them.
    """
    sums, seed = tree.sums[node], tree.nodes[node]["seed"]
    channels, n_present = _list_channels(plan, sums, scratch.channels)
    penalty = _branch_penalty(plan, tree, node) if plan.max_branches > 2 else 0.0
    is_tiny = 0 < len(entries) <= TINY
    for index in range(len(scratch.shuffled)):
        scratch.shuffled[index] = index
    n_shuffled, n_drawn, wanted = 0, 0, plan.max_features
    while wanted and n_shuffled < len(plan.columns):
        n_shuffled, batch = _draw(plan, seed, varies, scratch, n_shuffled, n_drawn, wanted)
        if is_tiny:
            add_marked_histogram(plan, binned, entries, batch, histogram, scratch.marks)
        elif len(entries):
            add_histogram(plan, binned, entries, batch, histogram, np.bool_(False))
        for j in range(len(batch)):
            column, candidate = batch[j], scratch.candidates[n_drawn + j]
            counts = ColumnHistogram(histogram, np.uintp(column["offset"]), channels, n_present)
            if is_tiny:
                n_occupied = _list_marked(scratch.marks[j], candidate["order"])
            else:
                n_occupied = _list_occupied(counts, column, candidate["order"], scratch)
            candidate["n_occupied"], candidate["gain"] = n_occupied, NO_CUT
            if n_occupied < 2:
                varies[column["index"]] = False
            else:
                wanted -= 1
                _try_column(plan, counts, column, sums, penalty, candidate, scratch)
        n_drawn += len(batch)
    best = _pick(plan, scratch.candidates[:n_drawn])
    if best >= 0:
        column = scratch.drawn[best]
        counts = ColumnHistogram(histogram, np.uintp(column["offset"]), channels, n_present)
        _write_split(counts, column, scratch.candidates[best], node_weight(plan, sums), split)
    if len(entries):
        _erase(plan, histogram, channels, n_drawn, is_tiny, scratch)
    return best >= 0


@inlined
def _list_channels(plan: Plan, sums: np.ndarray, channels: np.ndarray) -> tuple[np.ndarray, int]:
    n_present = 0
    for label in range(plan.n_labels):
        channels[np.uintp(n_present)] = label
        n_present += sums[label] > 0
    for target in range(plan.n_targets):
        channels[n_present + target] = plan.n_labels + target
    return channels[: n_present + plan.n_targets], n_present


@inlined
def _branch_penalty(plan: Plan, tree: GrowingTree, node: int) -> float:
    """As in BIC, a branch must remove `ln(n) / n` of the impurity of a node of `n` rows."""
    sums = tree.sums[node]
    weight = node_weight(plan, sums)
    n = max(node_rows(plan, sums) / plan.whole, weight / plan.unit_weight, 2.0)
    share = max(plan.branch_penalty * np.log(n) / n, 1e-12)  # rounding alone earns no branch
    return share * weight * node_impurity(plan, sums, tree.extremes[node])


@inlined
def _draw(
    plan: Plan,
    seed: np.uint64,
    varies: np.ndarray,
    scratch: Scratch,
    n_shuffled: int,
    n_drawn: int,
    wanted: int,
) -> tuple[int, np.ndarray]:
    """Go on with a Fisher-Yates shuffle until it has drawn `wanted` columns that may vary."""
    shuffled, end = scratch.shuffled, n_drawn
    while end < n_drawn + wanted and n_shuffled < len(shuffled):
        uniform = mix(seed, n_shuffled) >> np.uint64(32)
        place = np.uintp(n_shuffled) + (
            uniform * np.uint64(len(shuffled) - n_shuffled) >> np.uint64(32)
        )
        index = shuffled[place]
        shuffled[place] = shuffled[np.uintp(n_shuffled)]
        scratch.drawn[np.uintp(end)] = plan.columns[index]
        end += varies[index]
        n_shuffled += 1
    return n_shuffled, scratch.drawn[n_drawn:end]


@inlined
def _list_marked(marks: np.ndarray, bins: np.ndarray) -> int:
    """List the marked bins but that of missing values, and clear the marks."""
    marks[MISSING >> 6] &= ~(1 << (MISSING & 63))
    n = 0
    for word in range(4):
        bits, marks[word] = marks[word], 0
        while bits:
            bins[np.uintp(n)] = 64 * word + lowest_bit(bits)
            bits &= bits - 1
            n += 1
    return n


@inlined
def _list_occupied(
    counts: ColumnHistogram, column: Record, bins: np.ndarray, scratch: Scratch
) -> int:
    weights, n_bins = scratch.bin_counts[0], np.int64(column["n_bins"])
    for code in range(n_bins):
        weights[code] = count_in(counts, counts.channels[0], code)
    for j in range(1, counts.n_present):
        channel = counts.channels[j]
        for code in range(n_bins):
            weights[code] += count_in(counts, channel, code)
    n = 0
    for code in range(n_bins):
        bins[np.uintp(n)] = code
        n += weights[code] > 0
    return n


@inlined
def _try_column(
    plan: Plan,
    counts: ColumnHistogram,
    column: Record,
    sums: np.ndarray,
    penalty: float,
    candidate: Record,
    scratch: Scratch,
) -> None:
    bins = candidate["order"][: candidate["n_occupied"]]
    for j in range(len(counts.channels)):
        channel = counts.channels[j]
        scratch.counts[0, j] = sums[channel] - counts.histogram[channel, column["missing"]]
    if column["is_category"] and len(bins) > 2:
        order_levels(plan, counts, bins, scratch)
    gain, size = best_cut(plan, counts, bins, scratch)
    candidate["gain"], candidate["merit"], candidate["n_branches"] = gain, gain, 2
    candidate["ends"][0], candidate["ends"][1] = size, len(bins)
    if size and plan.max_branches > 2:
        add_branches(plan, counts, column["is_category"], candidate, penalty, scratch)
    if size and plan.criterion == GAIN_RATIO:
        candidate["merit"] /= _branch_entropy(counts, candidate) * node_weight(plan, sums)


@inlined
def _branch_entropy(counts: ColumnHistogram, candidate: Record) -> float:
    known, terms = 0, 0.0
    for branch in range(candidate["n_branches"]):
        weight = weight_of(counts, branch_bins(candidate, branch))
        known += weight
        terms += x_log_x(weight)
    return max((x_log_x(known) - terms) / known, 1e-12)


@inlined
def _pick(plan: Plan, candidates: np.ndarray) -> int:
    least_gain = plan.least_decrease
    if plan.criterion == GAIN_RATIO:
        total, count = 0.0, 0
        for j in range(len(candidates)):
            if candidates[j]["gain"] >= 0:
                total, count = total + candidates[j]["gain"], count + 1
        # The slack keeps equal gains from all falling under their own rounded average.
        least_gain = max(least_gain, total / max(count, 1) * (1 - 1e-12))
    best, best_merit = -1, NO_CUT
    for j in range(len(candidates)):
        if candidates[j]["gain"] >= least_gain and candidates[j]["merit"] > best_merit:
            best, best_merit = j, candidates[j]["merit"]
    return best


@inlined
def _write_split(
    counts: ColumnHistogram, column: Record, candidate: Record, weight: int, split: Record
) -> None:
    n_branches = candidate["n_branches"]
    split["gain"], split["source"] = candidate["gain"], column["source"]
    split["n_branches"] = n_branches
    split["n_levels"] = column["n_bins"] if column["is_category"] else 0
    for level in range(split["n_levels"]):
        split["route"][level] = NO_BRANCH
    known, most = weight, 0
    for j in range(counts.n_present):
        known -= counts.histogram[counts.channels[j], column["missing"]]
    split["has_missing"] = known < weight
    for branch in range(n_branches):
        bins = branch_bins(candidate, branch)
        for i in range(len(bins)):
            split["route"][bins[i]] = branch
        # A threshold goes to the middle of the empty bins between two branches.
        following = candidate["order"][candidate["ends"][branch]]
        split["last_bin"][branch] = (bins[len(bins) - 1] + following) // 2
        branch_weight = weight_of(counts, bins)
        split["share"][branch] = np.int64(branch_weight / known * (1 << SHARE_BITS) + 0.5)
        if branch_weight > most:
            split["heaviest"], most = branch, branch_weight
    split["last_bin"][n_branches - 1] = MISSING


@inlined
def _erase(
    plan: Plan,
    histogram: np.ndarray,
    channels: np.ndarray,
    n_drawn: int,
    is_tiny: bool,
    scratch: Scratch,
) -> None:
    for j in range(len(channels) + (plan.least_rows > 0)):
        cells = histogram[channels[j] if j < len(channels) else plan.n_channels - 1]
        for drawn in range(n_drawn):
            column, candidate = scratch.drawn[drawn], scratch.candidates[drawn]
            cells[column["missing"]], offset = 0, np.uintp(column["offset"])
            if is_tiny:
                for i in range(candidate["n_occupied"]):
                    cells[offset + candidate["order"][i]] = 0
            else:
                for code in range(np.int64(column["n_bins"])):
                    cells[offset + np.uintp(code)] = 0
