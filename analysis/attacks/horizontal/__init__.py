"""The horizontal attack on fixed-window exponentiation. Once its loop is found, `reading` takes these steps:

clusters, fetches, labelling (or else `direct`), words, top; and `confirm` asks the public key.
"""
