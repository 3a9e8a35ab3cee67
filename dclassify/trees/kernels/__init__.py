"""The compiled loops that grow trees and send rows down them.

`layout` declares the data. `histograms` counts rows, `cuts` scores the cuts of a run of bins,
`candidates` finds a column's best split, `search` picks a node's, `partition` moves its rows and
`nodes` keeps the records. `depth_first` and `level` drive those same steps in two orders. `walk`
predicts.
"""
