"""Looks a column's values up in Faker's lists of people's names and of public words, such as countries and jobs."""

from collections.abc import Iterator
from functools import cache
from importlib import import_module
from pkgutil import iter_modules

import pyarrow as pa
import pyarrow.compute as pc

# A single word too often happens to be a name in some language, so single words are looked up in these locales alone.
LARGE_LOCALES = "en", "en_US", "en_IN", "de_DE", "es_ES", "fr_FR", "it_IT", "nl_NL", "pt_BR", "sv_SE", "tr_TR"
# For each Faker provider, the attributes that list words which identify nobody.
PUBLIC_LISTS = {
    "address": ("countries", "alpha_2_country_codes", "alpha_3_country_codes", "states", "provinces", "cities"),
    "job": ("jobs",),
    "color": ("all_colors",),
}


def are_names(texts: pa.Array, kind: str, locales: tuple[str, ...] | None = None) -> pa.Array:
    """Return which texts are names in these locales, or in any locale. `kind` is "first_names" or "last_names"."""
    return pc.is_in(pc.utf8_lower(texts), _words("person", (kind, f"{kind}_male", f"{kind}_female"), locales))


def public_share(texts: pa.Array) -> float:
    """Return the share of these texts that name a country, a region, a city, a job or a colour."""
    words = pa.concat_arrays([_words(provider, lists, None) for provider, lists in PUBLIC_LISTS.items()])
    return pc.mean(pc.is_in(pc.utf8_lower(texts), words)).as_py()


@cache
def _words(provider: str, lists: tuple[str, ...], locales: tuple[str, ...] | None) -> pa.Array:
    """Return the lower-case words in some `lists` of a Faker provider, for these locales or for all."""

    def each_word() -> Iterator[str]:
        package = import_module(f"faker.providers.{provider}")
        for locale in locales or [module.name for module in iter_modules(package.__path__)]:
            source = getattr(import_module(f"{package.__name__}.{locale}"), "Provider", None)
            for words in (getattr(source, name, ()) for name in lists):
                if isinstance(words, tuple | list | dict):  # some locales compute a list in a property
                    yield from (word for word in words if isinstance(word, str))

    return pc.utf8_lower(pa.array(set(each_word()), pa.large_string()))
