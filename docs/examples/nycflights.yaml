# The four tables of nycflights13, as Parquet files in the folder `nycflights` beside this file.
name: nycflights
tables:
  airlines: {source: nycflights/airlines.parquet, target: synthetic/airlines, copy: true}
  airports: {source: nycflights/airports.parquet, target: synthetic/airports, copy: true}
  planes: {source: nycflights/planes.parquet, target: synthetic/planes}
  flights:
    source: nycflights/flights.parquet
    target: synthetic/flights
    columns:
      tailnum: {references: planes.tailnum}
      carrier: {references: airlines.carrier}
      origin: {references: airports.faa}
      dest: {references: airports.faa}
