"""Files of rows and columns: CSV and Parquet."""

from .csv_files import ParseCsv, ParseCsvAsDict
from .parquet import ParseParquet

__all__ = ["ParseCsv", "ParseCsvAsDict", "ParseParquet"]
