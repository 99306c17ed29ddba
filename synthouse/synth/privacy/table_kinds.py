"""Tells tables of people from lookup tables, by names and sizes alone, so that no row has to be read.

A *lookup table* lists the values that a code can have, such as countries or statuses. Its rows are not subjects: a
value that only the customers of one country have is still held by many people.
"""

import re

import pyarrow as pa

from synthouse.synth.arrow import values
from synthouse.synth.privacy.recognition import BY_NAME, SUBJECT_NOUN, words_of

MAX_LOOKUP_ROWS = 4096

# These patterns match the end of a name, in the form that `words_of` returns.
PEOPLE = rf"\b({SUBJECT_NOUN}|people|staff|author|actor|doctor|guest|household|participant|donor|teacher)s?$"
CODE_LISTS = (
    r"\b(type|kind|status|class|categor(y|ie)|genre|countr(y|ie)|nation|region|state|province|district|count(y|ie)"
    r"|cit(y|ie)|territor(y|ie)|zone|language|currenc(y|ie)|unit|channel|method|reason|code|tier|plan(?!es)|segment|brand"
    r"|department|store|shop|branch|office|warehouse|airline|airport|carrier|shipper|team|calendar|lookup)(s|es)?$"
)
PERSONAL_COLUMNS = "|".join([BY_NAME["first_name"], BY_NAME["last_name"], r"\b(birth ?(date|day|year)?|dob|ssn)$"])
LABELS = r"\b(name|label|description|desc)$"
MAX_LABELLED_COLUMNS = 3  # a key, its label and perhaps the time of the last update
MAX_LABELLED_ROWS = 100


def holds_people(name: str, schema: pa.Schema) -> bool:
    """Return whether the table's name, or one of its columns, shows that each row is a person or a person's account."""
    words = words_of(name)
    return bool(re.search(PEOPLE, words)) or any(re.search(PERSONAL_COLUMNS, words_of(each)) for each in schema.names)


def looks_like_lookup(name: str, schema: pa.Schema, rows: int) -> bool:
    """Return whether a small table is named as lookup tables are, or holds little but a key and its label."""
    if rows > MAX_LOOKUP_ROWS or holds_people(name, schema):
        return False
    has_label = any(values.is_text(field.type) and re.search(LABELS, words_of(field.name)) for field in schema)
    is_labelled = has_label and len(schema) <= MAX_LABELLED_COLUMNS and rows <= MAX_LABELLED_ROWS
    return is_labelled or bool(re.search(CODE_LISTS, words_of(name)))
