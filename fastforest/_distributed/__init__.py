"""The work behind `fastforest.distributed`."""

try:
    import dask.dataframe
    import dask.distributed  # noqa: F401
except ImportError as error:
    raise ImportError(
        'fastforest.distributed needs Dask. In the folder of fastforest\'s source, run: pip install ".[dask]"'
    ) from error
