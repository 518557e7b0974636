"""Simple power analysis, from the samples up. docs/spa.md explains the method.

tiling      a loop that a trigger frames, read sample for sample
framed      the same after a long set-up, or with one routine for both kinds; other traces need the rest
pyramid     the trace at every time scale
landmarks   shapes that recur, at any scale
beats       the same job, in a trace too noisy for landmarks
cutting     from a landmark's marks to stretches of one operation each
shapes      an operation's average shape, and warping the trace onto it
splits      first guesses at squares and multiplications
kinds       the looks and timing that tell one kind from the other
model       both kinds, learnt without labels
runs        operations in a row, out to the ends of the loop
halves      two loops back to back, as under CRT
grammar     a multiplication never follows a multiplication; bits; regular patterns
reading     one landmark's account of the trace
doubts      reasons to claim nothing
search      the best reading of all
confirm     proof and repair with the public key
attack      `spa` itself, and result what it returns
"""
