"""The audit, which checks a synthetic table for validity, privacy and fidelity before it is published.

Start with `gate`, which lists the checks and turns their figures into a verdict. `comparison` computes the figures that
need real rows, with the functions in `metrics/`. `drift` compares two profiles of a source, to decide whether a model
can be reused. docs/reference/audit.md explains the checks.

The *sample* is the real rows that the generator was trained on, and the *holdout* is real rows that it never saw. A
synthetic table is *honest* if it follows the source's distribution and reproduces nothing of particular real rows.
"""
