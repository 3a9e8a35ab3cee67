"""Finding a text file's separator. This is the only use of CleverCSV, and of its inner classes."""

import re

SEPARATORS = ",;\t|"
HIVE_SEPARATOR = "\x01"
SAMPLE_CHARACTERS = 1 << 14


def find_separator(text: str, quote: str) -> str:
    if declared := re.match(r'"?sep=([ -~\t])"?[\r\n]', text):
        return declared[1]
    sample = text[:SAMPLE_CHARACTERS].replace("\0", "")
    if HIVE_SEPARATOR in sample.partition("\n")[0]:
        return HIVE_SEPARATOR
    candidates = [sep for sep in SEPARATORS if sep in sample]
    if len(candidates) < 2:
        return candidates[0] if candidates else ","
    # The public detector also guesses the quote and an escape character, and takes far longer.
    from clevercsv.consistency import ConsistencyDetector
    from clevercsv.dialect import SimpleDialect

    dialects = [SimpleDialect(sep, quote, "") for sep in candidates]
    scores = ConsistencyDetector().compute_consistency_scores(sample, dialects)
    return str(max(dialects, key=lambda dialect: scores[dialect].Q or 0).delimiter)
