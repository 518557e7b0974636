"""A loop read by the code between its operations, from any cut of the trace.

After splitting (passes into operations), placing anchors and measuring, `many` junctions are labelled by
learning their classes, and `few` by their sameness alone. Both make a `loop`. `halves` finds two under CRT;
`passes` looks into a ladder.
"""
