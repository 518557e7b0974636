"""Simple power analysis. For each way to cut the trace into operations, `search` takes these steps:

mending and groups (find whole operations), features and snippets (measure), classes (label),
swaps (doubt the order), grammar (name the algorithm), reading (weigh the ends), finding (judge),
confirm (prove)
"""
