"""Reading and writing partitioned Parquet with pyarrow."""
