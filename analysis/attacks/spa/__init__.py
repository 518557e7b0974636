"""Simple power analysis. A loop that a trigger frames is read by `triggered`; any other in these steps:

clustering, classifier (of two `classes`), runs, reading, rejection, search, confirm
"""
