"""Generates identifiers that look like the source's, without holding any real one.

Start with `shapes`, which maps numbers to identifiers of one format. `check_digits` recognises and computes the check
digits of IBANs and the like. A shape is learned from real values in privacy/layouts.py.
"""
