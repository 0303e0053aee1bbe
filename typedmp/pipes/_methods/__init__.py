"""The methods of `IterDataPipe`, by purpose: each class here is one of its bases.

A method gives the types and checks the arguments. The work is done by a node from `_graph`.

In the signatures, `Any` stands where the types cannot follow: a column chosen at run time, a
nesting of unknown depth, or a value that the default collation decides.
"""
