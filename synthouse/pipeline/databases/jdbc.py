"""The options with which Spark connects to a database, the driver's jar, and errors that hold no password."""

import os
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from synthouse.pipeline.config.table import JdbcConfig
from synthouse.synth.errors import InputError, SynthouseError

FETCH_ROWS = 10_000  # without it, a driver holds a whole result in memory
SYSTEM_JARS = Path("/usr/share/java")
PERMANENT_FAULTS = (
    r"TABLE_OR_VIEW_NOT_FOUND|No suitable driver|ClassNotFound|does(n't| not) exist|authentication|Unknown database"
    r"|(permission|Access|command) denied|UNRECOGNIZED_SQL_TYPE|UNSUPPORTED_JDBC_TYPE"
)


def is_mysql(jdbc: JdbcConfig) -> bool:
    """Whether the database is MySQL or MariaDB."""
    return bool(re.match("jdbc:(mysql|mariadb):", jdbc.url))


def jdbc_options(jdbc: JdbcConfig) -> dict[str, str]:
    """Return Spark's options for a database. Spark passes those that it does not know on to the driver."""
    options = {"url": jdbc.url, "driver": jdbc.driver, "fetchsize": str(FETCH_ROWS), "preferTimestampNTZ": "true"}
    if jdbc.url.startswith("jdbc:mariadb:"):
        # Spark knows MariaDB only by MySQL's scheme. It would put names in double quotes, which MariaDB reads as text.
        url = jdbc.url.replace("mariadb", "mysql", 1) + ("&" if "?" in jdbc.url else "?") + "permitMysqlScheme=true"
        options |= {"url": url, "driver": jdbc.driver or "org.mariadb.jdbc.Driver"}
    elif is_mysql(jdbc) and "useCursorFetch" not in jdbc.url:
        options["useCursorFetch"] = "true"  # MySQL's driver otherwise ignores the fetch size
    options |= {option: os.environ.get(variable) for option, variable in jdbc.variables.items()}
    return {key: value for key, value in options.items() if value}


def jar_conf(driver: str | None) -> dict[str, str]:
    """Return the Spark setting for the jar that holds a driver, if one on CLASSPATH or in the system's folder does."""
    for entry in *filter(None, os.environ.get("CLASSPATH", "").split(os.pathsep)), f"{SYSTEM_JARS}/*":
        path = Path(entry).absolute()
        for jar in sorted(path.parent.glob("*.jar"), key=lambda jar: len(jar.name)) if path.name == "*" else [path]:
            with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(jar) as archive:
                if f"{driver}".replace(".", "/") + ".class" in archive.namelist():
                    return {"spark.jars": str(jar)}
    return {}


@contextmanager
def plain_errors(failure: str, jdbc: JdbcConfig | None, may_quote_rows: bool = False) -> Iterator[None]:
    """Reduce Spark's error to its root cause. The whole message can hold the JDBC options, and so the password."""
    try:
        yield
    except SynthouseError:
        raise
    except Exception as error:  # py4j and Spark Connect raise unrelated types
        causes = re.findall(r"^(?:Caused by)?: (.*)", str(error), re.MULTILINE)
        cause = causes[-1] if causes else str(error).strip().partition("\n")[0]
        fault = InputError if re.search(PERMANENT_FAULTS, cause) else OSError
        cause = f"{cause.partition(':')[0]}. Spark's log has more." if may_quote_rows else cause
        for variable in jdbc.variables.values() if jdbc else ():
            cause = cause.replace(secret, f"${variable}") if (secret := os.environ.get(variable)) else cause
        raise fault(f"{failure}: {cause}") from None
