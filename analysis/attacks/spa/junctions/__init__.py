"""A loop read by the code between its operations, from any cut of the trace.

After splitting (passes into operations), placing anchors and measuring, `many` junctions are labelled by
learning their classes, and `few` by their sameness alone. Both make a `loop`. Where the code keeps time, its
`beginnings` make the junctions `exact`. Two routines have a second witness in their `bodies`, and a second
cut by `retracing`. `halves` finds two loops under CRT; `passes` looks into a ladder.
"""
