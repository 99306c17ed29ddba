"""What each check measures, its default limit, and what its failure means, in words for whoever reads a report."""

from math import isclose
from typing import Literal, NamedTuple

from synthouse.synth.audit.metrics.results import Figure

DAMAGED = "Run again. If it fails again, find out what else writes beside the target, or report a fault."
LEARN_LESS = "Do not share these rows. Train for fewer model.epochs, or on a larger sample.rows, and run again."
LEARN_MORE = "Do not rely on it in an analysis. A larger model.max_minutes, model.epochs or sample.rows may mend it."


class Limit(NamedTuple):
    """The scores with which a check passes, in the same unit as the score."""

    bound: str  # such as "at most 0.700"
    terms: str  # how it adds up, such as "0.500 for a guess + 0.200 allowed"


class CheckDefinition(NamedTuple):
    group: Literal["validity", "privacy", "fidelity"]
    meaning: str
    fault: str  # what is wrong if the check fails; it follows "the twin"
    advice: str
    limit: float = 0  # the excess that is tolerated
    resolution: float = 1  # a wider margin than this could hide too much, and makes the check inconclusive
    is_share: bool = True  # whether its numbers are shown as percentages
    worse: Literal["higher", "lower", "either"] = "higher"

    def format(self, number: float) -> str:
        """Format one of this check's numbers for a message or the report."""
        if not self.is_share:
            return f"{number:z.3f}"
        return "under 0.01%" if 0 < number < 0.00005 else f"{number:z.2%}"

    def limit_for(self, figure: Figure, allowed: float) -> Limit:
        """Say which scores pass, given the excess that is `allowed`. The terms add up as they are rounded."""
        assert figure.value is not None
        digits, real = 4 if self.is_share else 3, figure.real or 0
        if self.worse == "either":
            width = round(allowed + abs(figure.value - real) - figure.excess, digits)
            low, high = (self.format(min(1, max(0, round(real, digits) + each))) for each in (-width, width))
            return Limit(f"{low} to {high}", f"{self.format(real)} for real rows ± {self.format(width)} allowed")
        sign = 1 if self.worse == "higher" else -1
        honest = figure.value - sign * figure.excess
        honest = max(0, honest) if sign > 0 else honest
        base, bound = round(honest, digits), round(honest + sign * allowed, digits)
        origin = "for real rows" if isclose(honest, real, abs_tol=1e-9) else "by chance alone"
        terms = f"{self.format(base)} {origin} {'+' if sign > 0 else '-'} {self.format(abs(bound - base))} allowed"
        return Limit(f"at {'most' if sign > 0 else 'least'} {self.format(bound)}", terms if base else "")


CHECK_DEFINITIONS = {
    "schema": CheckDefinition(
        "validity", "Files or columns that do not have the source's types", "has other columns than the source", DAMAGED
    ),
    "row_count": CheckDefinition("validity", "Rows too many or too few", "has the wrong number of rows", DAMAGED),
    "ranges": CheckDefinition(
        "validity",
        "Rows with a number beyond its column's bounds",
        "has numbers beyond those that may be reproduced",
        "Do not share these rows, as an extreme number can single somebody out. Check any derive of that column.",
    ),
    "protected_values": CheckDefinition(
        "validity",
        "Rows with a category that is unknown, or too rare to reproduce",
        "has categories that are unknown or too rare to reproduce",
        "Do not share these rows. If the column describes nobody, give it public: true.",
    ),
    "spelling": CheckDefinition(
        "validity",
        "Rows with a date or number that is not written as in the source",
        "writes dates or numbers differently from the source",
        "Give the column its format, and run again.",
    ),
    "keys": CheckDefinition(
        "validity", "Rows that repeat a key", "repeats a key", "Ask for fewer rows, or give the key a wider type."
    ),
    "references": CheckDefinition(
        "validity",
        "Rows whose foreign key is not in the parent",
        "has rows that do not join with their parent table",
        "Run again, which makes the related tables anew together.",
    ),
    "rules": CheckDefinition(
        "validity",
        "Rows that break a rule",
        "breaks a rule that holds in the source",
        "Correct the rule. If it was found and is a coincidence, list it under rules.ignore.",
    ),
    "exact_copies": CheckDefinition(
        "privacy", "Rows that equal a rare training row", "holds copies of real rows", LEARN_LESS, 0.02, 0.25
    ),
    "near_copies": CheckDefinition(
        "privacy",
        "Rows far closer to one training row than to any other real row",
        "holds slightly changed copies of real rows",
        LEARN_LESS,
        0.025,
        0.25,
    ),
    "nearest_share": CheckDefinition(
        "privacy",
        "Rows nearer to the training rows than to as many holdout rows",
        "lies too close to the very rows that it was learned from",
        LEARN_LESS,
        0.2,
        0.25,
    ),
    "membership": CheckDefinition(
        "privacy",
        "AUC of guessing which real rows were trained on",
        "gives away who is in the source",
        LEARN_LESS,
        0.12,
        0.15,
        is_share=False,
    ),
    "outlier_membership": CheckDefinition(
        "privacy",
        "AUC of guessing which of the most unusual real rows were trained on",
        "gives away which unusual subjects are in the source",
        LEARN_LESS,
        0.2,
        0.3,
        is_share=False,
    ),
    "attribute_inference": CheckDefinition(
        "privacy",
        "Training rows whose sensitive value can be guessed",
        "gives away real subjects' sensitive values",
        "Do not share these rows. Give the column kind: drop, or train for fewer model.epochs.",
        0.1,
        0.2,
    ),
    "made_up_values": CheckDefinition(
        "privacy",
        "Identifiers and personal data of training rows that come out",
        "holds real identifiers or personal data",
        "Do not share these rows. Give the column kind: drop or kind: blank.",
        0.02,
    ),
    "real_combinations": CheckDefinition(
        "privacy",
        "Rows with a combination of values that few real subjects have",
        "holds combinations of values that single real subjects out",
        "If these columns describe people, name the one that identifies them in privacy.subject. "
        "If they describe nobody, give them public: true.",
        0.02,
    ),
    "history_copies": CheckDefinition(
        "privacy",
        "Histories that copy a training subject's",
        "holds copies of real subjects' histories",
        LEARN_LESS,
        0.015,
        0.25,
    ),
    "columns": CheckDefinition(
        "fidelity",
        "Rows that would have to change for the worst column to be distributed as in the source",
        "has a column that is distributed differently from the source's",
        LEARN_MORE,
        0.1,
        0.15,
    ),
    "pairs": CheckDefinition(
        "fidelity",
        "Rows that would have to change for the worst pair of columns to be distributed as in the source",
        "relates two columns differently from the source",
        f"{LEARN_MORE} Two categories can also be listed under combinations.",
        0.15,
        0.2,
    ),
    "exceptions": CheckDefinition(
        "fidelity",
        "Exceptions to the rule whose rate is least like the source's",
        "breaks a rule more or less often than the source does",
        "Do not study these exceptions in the twin. To model the columns without the rule, list it under rules.ignore.",
        worse="either",
    ),
    "fan_out": CheckDefinition(
        "fidelity",
        "The largest gap between the twin's and the source's shares of parents with up to some number of children",
        "has other numbers of children for each parent than the source",
        "Do not rely on counts for each parent. A table follows its main parent best without rows or scale of its own.",
        0.05,
        0.15,
    ),
    "agreement": CheckDefinition(
        "fidelity",
        "Rows that agree with their parent, where that is least like the source",
        "agrees with its parent table more or less often than the source does",
        "Do not rely on this match in a join. A larger parent table offers more rows that agree.",
        0.05,
        0.15,
        worse="either",
    ),
    "left_out_rows": CheckDefinition(
        "fidelity",
        "Rows left out for want of a fitting parent or a free key",
        "lacks rows that found no parent or no free key",
        "Ask for more rows in the parent tables, or for fewer in this one.",
        0.02,
    ),
    "made_up_rows": CheckDefinition(
        "fidelity",
        "Rows that are made up, because too few are there to learn from",
        "has wholly made-up rows, because the source is too small to learn from",
        "Use the table for its keys only. If it is public, give it copy: true.",
    ),
    "associations": CheckDefinition(
        "fidelity",
        "Rows that would have to change for the worst pair of columns across tables to be as in the source",
        "relates a column to a parent's column differently from the source",
        LEARN_MORE,
        0.15,
        0.2,
    ),
    "detector": CheckDefinition(
        "fidelity",
        "AUC of boosted trees that tell these rows from real ones",
        "has rows that a program can tell from real ones",
        "Expect models that learn from the twin to differ. Declare any rule that the profile missed, or train longer.",
        0.2,
        0.25,
        is_share=False,
    ),
    "history_detector": CheckDefinition(
        "fidelity",
        "AUC of boosted trees that tell whole histories from real ones",
        "has histories that a program can tell from real ones",
        "Look at the pictures of behaviour before analysing subjects over time. Giving order_by may mend it.",
        0.3,
        0.25,
        is_share=False,
    ),
    "utility": CheckDefinition(
        "fidelity",
        "Holdout score of boosted trees that learn the label from these rows",
        "teaches the label less well than real rows do",
        LEARN_MORE,
        0.05,
        0.2,
        is_share=False,
        worse="lower",
    ),
}
