"""Learns the structure of JSON and list-like text, without any of the values in it."""

import re

import numpy as np
import pandas as pd

from synthouse.synth.summaries.column_summary import Examples

TOKEN = re.compile(r"""("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^\s\[\]{},:"']+)(\s*:)?|["']""")
FIELD_NAME = re.compile(r"""["']?[^\W\d][\w -]{0,40}["']?""")
LITERALS = {"true", "false", "null", "True", "False", "None"}
MOST_EXAMPLES, MOST_TEMPLATES, LONGEST = 1000, 8, 2000
LEAST_SHARE = 0.05  # of the examples, so that a map whose keys are people's names gives no template


def fit_templates(examples: Examples, min_count: int) -> dict[str, float]:
    """The commonest structures with their shares. `<email>`, `<word>` and `<number>` stand in for the values."""
    texts = examples.values[:MOST_EXAMPLES].to_pylist()
    templates, found = pd.Series([TOKEN.sub(_blanked, text) for text in texts], dtype=object), {}
    for template, count in templates.value_counts()[:MOST_TEMPLATES].items():
        holders = examples.owners[np.flatnonzero(templates == template)].count if examples.owners else count
        if holders >= min_count and count >= LEAST_SHARE * len(texts) and len(template) <= LONGEST:
            found[template] = count / len(texts)
    is_list = bool(texts) and texts[0].lstrip().startswith("[")
    return found or {'["<word>"]' if is_list else '{"value": "<word>"}': 1.0}


def _blanked(token: re.Match[str]) -> str:
    text, colon = token[1] or "", token[2] or ""
    if text in LITERALS or (colon and FIELD_NAME.fullmatch(text)):
        return token[0]
    quote = text[:1] if text[:1] in "\"'" else ""
    kind = "email" if "@" in text else "number" if re.fullmatch(r"[-+\d.eE]+", text.strip("\"'")) else "word"
    return f"{quote}<{kind}>{quote}{colon}"
