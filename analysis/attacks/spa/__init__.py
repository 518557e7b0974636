"""Simple power analysis. `search` finds the loop in one of two ways:

timed        squares and multiplications are two routines, and each keeps its time to the sample
junctions    they may be one routine, of any time, but the code between two of them differs (see `cuts`)

Either gives a `loop` with its likeliest `sequences`. Then grammar (name the algorithm), finding (judge),
readings (weigh the ends) or windows (show the bits), vote (pool the cuts) and confirm (prove).
"""
