"""What can be checked on every page without running it: links, configs, command lines, and lists that must be whole."""

import re
import shlex

import pytest
import typer.main
import yaml

from synthouse.jobs.cli import app
from synthouse.pipeline.config.warehouse import load_config
from synthouse.synth.audit.checks import CHECK_DEFINITIONS
from tests.docs.pages import CHECKOUT, DOCS, PAGES, blocks_of, prose_of

COMMANDS = typer.main.get_command(app).commands
TABLE = {"source": "lake/orders", "target": "synthetic/orders"}
TOP_LEVEL_KEYS = {"tables", "schedule", "spark", "airflow", "assertions", "queries"}


@pytest.fixture(params=PAGES, ids=lambda page: str(page.relative_to(CHECKOUT)))
def page(request):
    return request.param


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    links = (link.partition("#") for link in re.findall(r"\]\((?!http)(.+?)\)", prose_of(page)))
    return [((page.parent / path).resolve() if path else page, anchor) for path, _, anchor in links]


def options_of(command):
    return {name for parameter in COMMANDS[command].params for name in parameter.opts if name.startswith("--")}


def test_every_link_leads_somewhere(page):
    for path, anchor in links_of(page):
        assert path.exists()
        assert not anchor or anchor in anchors_of(path)


def test_the_readme_links_to_every_page():
    assert set(PAGES[1:]) <= {path for path, _ in links_of(CHECKOUT / "README.md")}


def test_every_page_that_the_code_names_exists():
    code = "".join(path.read_text() for path in (CHECKOUT / "synthouse").rglob("*.py"))
    assert {CHECKOUT / name for name in re.findall(r"docs/[\w/-]+\.md", code)} < set(PAGES)


def test_every_config_loads(page, tmp_path):
    """A block may show a whole config, some top-level keys, or some keys of a table."""
    for keys in (yaml.safe_load(block.code) for block in blocks_of(page) if block.language == "yaml"):
        is_top_level = keys.keys() & TOP_LEVEL_KEYS
        config = {"tables": {"orders": TABLE}} | keys if is_top_level else {"tables": {"orders": TABLE | keys}}
        (tmp_path / "example.yaml").write_text(yaml.safe_dump(config))
        assert load_config(tmp_path / "example.yaml").tables


def test_every_command_line_names_a_real_command_and_real_options(page):
    lines = [line for block in blocks_of(page) if block.language == "sh" for line in block.code.splitlines()]
    for line in lines + re.findall("`(.+?)`", prose_of(page)):
        if line.startswith("synthouse "):
            _, command, *arguments = shlex.split(line, comments=True)
            assert {each for each in arguments if each.startswith("--")} <= options_of(command)


def test_the_reference_has_every_command_and_check():
    commands, audit = ((DOCS / "reference" / name).read_text() for name in ("commands.md", "audit.md"))
    assert [name for name in COMMANDS if f"`synthouse {name}" not in commands] == []
    assert [option for name in COMMANDS for option in options_of(name) if option not in commands + audit] == []
    assert [name for name in CHECK_DEFINITIONS if f"`{name}`" not in audit] == []
