"""Finding the operations in a trace, from its samples alone. The way depends on what else is known.

motifs, chains, operations   nothing: shapes that recur, in the trace or in its `novelty`
trains                       nothing, but its `motifs` recur at just two intervals
window_loop                  its `operations` hold a fixed-window loop that keeps time to the sample
tracking                     the target's parameters, and another trace of it
"""
