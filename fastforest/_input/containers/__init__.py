"""The tables that users pass. `table.py` opens one, and a module for each library reads its columns.

The modules for pandas, Polars and Arrow import their library, so they are themselves imported only when a
table of that library arrives.
"""
