"""The window step and the snapshot, written once for Spark and for a single process.

The engine is pure: it takes a `State`, writes new immutable pieces through a `Runner`, and returns
a new `State`. It never commits or deletes anything.
"""
