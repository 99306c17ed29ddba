"""Learns the structure of JSON and list-like text, without any of the values in it.

A *template* is such a text with `<email>`, `<word>` or `<number>` in place of each value.
"""

import re

import numpy as np
import pandas as pd

from synthouse.synth.summaries.column_summary import Examples

# Matches a quoted string or a bare word, with the colon after it if it is a key, or else a stray quote.
TOKEN = re.compile(r"""("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^\s\[\]{},:"']+)(\s*:)?|["']""")
FIELD_NAME = re.compile(r"""["']?[^\W\d][\w -]{0,40}["']?""")
LITERALS = {"true", "false", "null", "True", "False", "None"}
MAX_EXAMPLES = 1000
MAX_TEMPLATES = 8
MAX_TEMPLATE_LENGTH = 2000
MIN_SHARE = 0.05  # a template needs this share of the examples, so that a map keyed by people's names gives none


def fit_templates(examples: Examples, min_count: int) -> dict[str, float]:
    """Return the commonest templates that enough subjects have, each with its share of the examples.

    If there is none, return a generic template for a list or an object.
    """
    texts = examples.values[:MAX_EXAMPLES].to_pylist()
    templates = pd.Series([TOKEN.sub(_to_placeholder, text) for text in texts], dtype=object)
    subjects = examples.row_subjects
    found = {}
    for template, count in templates.value_counts()[:MAX_TEMPLATES].items():
        subject_count = subjects[np.flatnonzero(templates == template)].count if subjects else count
        if subject_count >= min_count and count >= MIN_SHARE * len(texts) and len(template) <= MAX_TEMPLATE_LENGTH:
            found[template] = count / len(texts)
    is_list = bool(texts) and texts[0].lstrip().startswith("[")
    return found or {'["<word>"]' if is_list else '{"value": "<word>"}': 1.0}


def _to_placeholder(token: re.Match[str]) -> str:
    """Return the placeholder for one token. Field names and literals such as `true` are returned unchanged."""
    text, colon = token[1] or "", token[2] or ""
    if text in LITERALS or (colon and FIELD_NAME.fullmatch(text)):
        return token[0]
    quote = text[:1] if text[:1] in "\"'" else ""
    if "@" in text:
        kind = "email"
    elif re.fullmatch(r"[-+\d.eE]+", text.strip("\"'")):
        kind = "number"
    else:
        kind = "word"
    return f"{quote}<{kind}>{quote}{colon}"
