# The demo's flights as one table, refreshed daily. `make demo` writes the source.
name: synthouse_flights
workdir: ../../synthouse-demo/.synthouse
schedule: "@daily"
tables:
  flights:
    source: ../../synthouse-demo/flights.parquet
    target: ../../synthouse-demo/synthetic/flights
    partition_by: [month]
    model: {max_minutes: 2}
