"""One module for each way of storing a column. Each turns its columns into a `Series`.

The modules for pandas, Polars and Arrow import their library, so they are themselves imported only when a
table of that library arrives.
"""
