# `python docs/examples/students.py` writes the source. The profile finds every rule, so none is declared.
tables:
  students:
    source: students.parquet
    target: synthetic/students
