# The demo's flights by CTAB-GAN, the paper's engine, run by hand. `make demo` writes the source.
name: synthouse_flights_ctabgan
workdir: ../../synthouse-demo/.synthouse
tables:
  flights_ctabgan:
    source: ../../synthouse-demo/flights.parquet
    target: ../../synthouse-demo/synthetic/flights_ctabgan
    label: carrier  # what the auxiliary classifier predicts
    partition_by: [month]
    model:
      engine: ctabgan
      # backbone: cnn  # the default on a GPU
      # preset: paper  # the paper's settings: no calibration, and no protection of rare values
