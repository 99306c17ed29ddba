"""Opens Delta Lake and Iceberg tables through their Python libraries, which are optional and so imported late."""
