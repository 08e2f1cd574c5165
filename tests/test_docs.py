"""The manual is followed as a reader would, and its names and links are checked."""

import ast
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
import typer
from markdown_it import MarkdownIt
from support.waiting import LIMIT, until

import giveway
from giveway.cli.main import _program
from giveway.yaml_flows import source

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = sorted([*ROOT.glob("*.md"), *DOCS.rglob("*.md"), *ROOT.glob("examples/*/README.md")])
GUIDES = [ROOT / "README.md", DOCS / "quickstart.md", *sorted(DOCS.glob("howto/*.md"))]

LOOKS = re.compile(r"giveway (why|runs|show|task list)\b")
FILE_NAME = re.compile(r"`([\w/]+\.\w+)`:$")
COPIED_EXAMPLE = re.compile(r"copy of \[(examples/\w+)\]")


def name_of(page):
    return str(page.relative_to(ROOT))


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def inlines(page, kind):
    return [part for token in tokens(page) for part in token.children or () if part.type == kind]


def blocks(page, *languages):
    """Each code block, with the paragraph before it."""
    before = ""
    for token in tokens(page):
        if token.type == "fence" and (token.info in languages or not languages):
            yield before, token
        if token.type in ("inline", "fence"):
            before = token.content


def commands_in(console):
    """Each command, with the lines that it is shown to print."""
    for part in re.split(r"^\$ ", console, flags=re.MULTILINE)[1:]:
        command, *shown = part.splitlines()
        yield command, shown


def shows(output, shown):
    lines = iter(" ".join(line.split()) for line in output.splitlines())
    for wanted in shown:
        pattern = ".*".join(re.escape(part.strip()) for part in wanted.split("..."))
        if not any(re.fullmatch(pattern, line) for line in lines):
            return False
    return True


def type_in(site, command, shown):
    if command.endswith("&"):
        shell = ["sh", "-c", f"exec env {command.removesuffix('&')}"]
        site.python("-c", f"import os; os.execvp('sh', {shell})")
        return
    outputs = []

    def attempt():
        done = subprocess.run(
            ["sh", "-c", command],
            cwd=site.folder,
            env=site.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=LIMIT,
        )
        if done.stdout not in outputs:
            outputs.append(done.stdout)
            print(f"$ {command}\n{done.stdout}")
        # A look may fail at first, since a run that another starts may not exist yet.
        status = 1 if command.endswith("# fails") else 0
        return done.returncode == status and shows(done.stdout, shown)

    assert until(attempt, shown) if LOOKS.match(command) else attempt(), (command, shown)


@pytest.mark.on("sqlite")
@pytest.mark.parametrize("page", GUIDES, ids=name_of)
def test_a_guide_works_as_written(site, page):
    del site.env["GIVEWAY_DB"]  # a reader has the default one
    site.env["PATH"] = f"{Path(sys.executable).parent}:{site.env['PATH']}"
    site.env["PYTHONUNBUFFERED"] = "1"  # the order of lines on a terminal
    site.env["GIT_CONFIG_GLOBAL"] = os.devnull  # without the developer's signing and hooks
    if example := COPIED_EXAMPLE.search(page.read_text()):
        shutil.copytree(ROOT / example[1], site.folder, dirs_exist_ok=True)
    typed = 0
    for before, block in blocks(page):
        if (named := FILE_NAME.search(before)) and example:
            assert block.content == (site.folder / named[1]).read_text()
        elif named:
            site.write(named[1], block.content)
        elif block.info == "console":
            for command, shown in commands_in(block.content):
                type_in(site, command, shown)
                typed += 1
        else:
            assert re.match(r"make |pip ", block.content), f"This is never run:\n{block.content}"
    assert typed


def test_code_blocks_are_well_formed(tmp_path):
    for page in PAGES:
        for _, block in blocks(page):
            place = f"{name_of(page)}:{block.map[0] + 1}"
            if block.info == "python":
                compile(block.content, place, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            elif block.info == "json":
                json.loads(block.content)
            elif block.info == "yaml" and re.search(r"^steps:", block.content, re.MULTILINE):
                file = tmp_path / f"{page.stem}-{block.map[0]}.yaml"
                file.write_text(block.content)
                assert source.read(file).definition.steps, place


@cache
def program():
    return typer.main.get_command(_program(None))


def every_command(group, above=()):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from every_command(command, (*above, name))
        else:
            yield " ".join((*above, name)), command


def options_of(command):
    return {"--help", *(name for one in command.params for name in one.opts + one.secondary_opts)}


def calls_in(page):
    """The words of each call of `giveway`, in a block or in the text."""
    texts = [span.content for span in inlines(page, "code_inline")]
    texts += [block.content for _, block in blocks(page, "sh", "console", "ini")]
    if page.name == "cli.md":  # whose tables leave the program's name out
        table = r"^\| command \|.*\n((?:\|.*\n)+)"
        for rows in re.findall(table, page.read_text(), re.MULTILINE | re.IGNORECASE):
            for row in rows.splitlines():
                texts += [f"giveway {call}" for call in re.findall("`(.*?)`", row.split("|")[1])]
    call = r"(?:^|^\$ |^ +|bin/|=\S* |\$\()giveway ([^\n|;&#)]+)"
    for text in texts:
        for words in re.findall(call, text.replace("\\\n", ""), re.MULTILINE):
            yield [word.strip("[].") for word in shlex.split(words)]


def resolve(words):
    """The command that a call names, and its whole name."""
    command, path = program(), []
    for word in words:
        if not (hasattr(command, "commands") and re.match("[a-z]", word)):
            break
        assert word in command.commands, f"There is no `giveway {' '.join([*path, word])}`."
        command, path = command.commands[word], [*path, word]
    return command, " ".join(path)


def test_the_commands_and_options_that_are_named_exist():
    for page in PAGES:
        for words in calls_in(page):
            used = {word.partition("=")[0] for word in words if re.match("--?[a-z]", word)}
            assert used <= options_of(resolve(words)[0]), f"{name_of(page)}: {words}"
    known = {name for _, command in every_command(program()) for name in options_of(command)}
    for page in [*GUIDES, *(DOCS / f"{name}.md" for name in ("cli", "http", "yaml"))]:
        for span in inlines(page, "code_inline"):
            if option := re.match(r"--[a-z-]+", span.content):
                assert option[0] in known, name_of(page)


def test_every_command_and_option_is_documented():
    named = {resolve(words)[1] for page in PAGES for words in calls_in(page)}
    commands = dict(every_command(program()))
    assert commands.keys() - named == set()
    reference = "".join((DOCS / f"{name}.md").read_text() for name in ("cli", "http", "yaml"))
    options = {name for one in commands.values() for name in options_of(one) if name[:2] == "--"}
    assert options - set(re.findall(r"--[a-z-]+", reference)) == set()


def test_every_public_name_is_documented_and_no_other():
    spans = [span.content for page in PAGES for span in inlines(page, "code_inline")]
    leading = {re.match(r"(?:await )?(?:giveway\.)?(\w*)", span)[1] for span in spans}
    assert set(giveway.__all__) - leading == set()
    code = "\n".join([*spans, *(b.content for page in PAGES for _, b in blocks(page, "python"))])
    package = {path.stem for path in Path(giveway.__file__).parent.iterdir()}
    used = set(re.findall(r"(?<![\w./-])giveway\.(\w+)(?=\(|\s*$)", code, re.MULTILINE))
    assert used - package - {"db", "service"} <= set(giveway.__all__)


def anchors(page):
    found = tokens(page)
    titles = [found[n + 1].content for n, one in enumerate(found) if one.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links_in(page):
    found = [link.attrs["href"] for link in inlines(page, "link_open")]
    for link in found + [image.attrs["src"] for image in inlines(page, "image")]:
        if "://" not in link:
            path, _, anchor = link.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def test_links_lead_somewhere():
    broken = [
        f"{name_of(page)}: {target}#{anchor}"
        for page in PAGES
        for target, anchor in links_in(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    listed = {target for target, _ in links_in(ROOT / "README.md")}
    assert set(DOCS.rglob("*.md")) - listed == set()


def test_the_architecture_page_names_files_that_exist():
    files = [str(file) for folder in ("src", "tests") for file in (ROOT / folder).rglob("*.*")]
    named = re.findall(r"`([\w/]+\.(?:py|html))`", (ROOT / "docs/architecture.md").read_text())
    assert len(named) > 50
    assert [name for name in named if not any(file.endswith(f"/{name}") for file in files)] == []
