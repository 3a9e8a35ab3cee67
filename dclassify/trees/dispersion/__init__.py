"""Trees for several targets under a distance whose dispersion does not follow from sums."""
