"""Simple power analysis, from segments up.

triggered    a loop that a trigger frames, read sample for sample; other traces need the rest
clustering   first guesses at squares and multiplications
classes      the looks and timing that tell one class from the other
classifier   both classes, learnt without labels
runs         operations in a row, out to the ends of the loop, less its `background`
crt          two loops back to back
grammar      a multiplication never follows a multiplication; bits; regular patterns
reading      one motif's account of the trace
rejection    reasons to claim nothing
search       the best reading of all
confirm      proof and key enumeration with the public key
"""
