"""Turns what was seen of a running program into a patch that gives its batches a type.

The patch rests on `typing.cast`, because a checker's own idea of a loader's batches, `Any` or
`dict[str, Any]`, would override an annotation or clash with it.
"""
