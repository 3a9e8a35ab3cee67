"""Columns as a few numbered values, and exact counts of them, for learners that count."""
