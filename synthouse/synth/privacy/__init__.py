"""The one boundary between real rows and everything that is stored or shown.

A *subject* is whoever rows are about: a customer, a patient, an account. A value may be stored only if at least
`min_count` different subjects have it. Code outside this package asks the package what is allowed, and never compares a
count with that threshold itself. docs/reference/privacy.md describes the result for users.

- Start with `policy`. A `Policy` says which subjects each row has, and whether a value has enough subjects.
- `discovery` finds a table's subjects and returns its policy. It builds on `coding` and `repeats`.
- `release` gives out what may be stored of one column. It builds on `binning`, `layouts` and `templates`.
- `recognition` detects identifiers, personal data and free text, with the word lists in `vocabulary`.
- `tuples` and `sizes` release combinations of values and sizes of groups.
- `capping` limits the weight of a subject that has very many rows.
"""
