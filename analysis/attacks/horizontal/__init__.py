"""The horizontal attack on fixed-window exponentiation, once its loop is found.

correlated  samples that show the same value
clusters    which multiplications share a table entry
fetches     the samples in which each digit is taken from the exponent, and what they may show
evidence    how well a reading of the digits explains those samples
labelling   which cluster is which digit
weights     evidence on the Hamming weights of a number's words
words       where those show, which tie an entry to its cluster and to the first square
direct      digits from their fetches alone, where no operand repeats
top         the top digit, which has no multiplication
reading     all of that, for one exponentiation
confirm     proof and key enumeration with the public key
"""
