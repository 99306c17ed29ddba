"""The audit's metrics. They measure a synthetic table, and leave the judging to `audit.gate`.

Start with `results`, which defines the figures that they return, and `encoded_table`, the form in which most of them
read rows. Validity is measured in `validity` and `relations`, privacy in `privacy` and `combinations`, and fidelity in
`fidelity`, `learners`, `associations` and `relations`.
"""
