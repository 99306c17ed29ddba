"""What the jobs share: config, sources, the run folder, publishing and the DAG builder."""
