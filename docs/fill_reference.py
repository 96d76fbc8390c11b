"""Fill reference.md from the docstrings: python docs/fill_reference.py [--check]

The page is its own list of contents. Each `### urchin.some.name` heading gets that object's signature and docstring.
"""

import re
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path

import griffe

PAGE = Path(__file__).with_name("reference.md")
PLAIN_BASES = ("NamedTuple", "Config")
ENTRY = re.compile(r"^### (urchin[\w.]*)\n.*?(?=^### urchin|^## |\Z)", re.MULTILINE | re.DOTALL)


def filled(page: str) -> str:
    """`page`, with the text under each entry's heading written again."""
    package = griffe.load("urchin", search_paths=[PAGE.parents[1]], allow_inspection=False)

    def entry(heading: re.Match[str]) -> str:
        name = heading[1]
        parts = [f"### {name}", f'<a id="{name}"></a>', *describe(package[name.removeprefix("urchin.")])]
        return "\n\n".join(filter(None, parts)) + "\n\n"

    return ENTRY.sub(entry, page).rstrip() + "\n"


def describe(item: griffe.Object) -> Iterator[str]:
    """The paragraphs about an object, and about each public member that has a docstring."""
    if item.is_function or item.is_class:
        yield "```py\n" + textwrap.fill(signature(item), 116, subsequent_indent="    ").replace("\0", " ") + "\n```"
    yield from prose(item)
    members = [
        member
        for name, member in item.members.items()
        if not member.is_alias and member.docstring and (name == "__call__" or not name.startswith("_"))
    ]
    if item.is_module:
        for member in members:
            yield f"#### {member.name}"
            yield from describe(member)
    else:
        texts = (
            "\n\n".join([f"`.{signature(member)}`: ", *prose(member)]).replace("\n\n", "", 1) for member in members
        )
        yield "\n".join("- " + textwrap.indent(text.replace("\0", " "), "    ").lstrip() for text in texts)


def signature(item: griffe.Object) -> str:
    """Names and defaults. NUL is a space at which no line breaks."""
    if item.is_attribute:
        return item.name
    words = []
    for name, default, kind in parameters(item):
        stars = {"var_positional": "*", "var_keyword": "**"}.get(kind, "")
        if kind == "keyword_only" and not any(word.startswith("*") for word in words):
            words.append("*")
        if field := re.fullmatch(r"\w+\.field\((?:.*?default=([^,]*))?.*\)|_[A-Z]\w*\(\)", str(default)):
            default = field[1]
        words.append(stars + name if stars or default is None else f"{name}={default}")
    call = f"{item.name}({', '.join(word.replace(' ', chr(0)) for word in words)})"
    if item.is_function:
        return call
    remarks = [f"extends {base}" for base in map(str, item.bases) if "." not in base and base not in PLAIN_BASES]
    remarks += [f"tag {tag}" for tag in [str(item.keywords.get("tag"))] if tag != "None"]
    return call + (f"  # {', '.join(remarks)}".replace(" ", "\0") if remarks else "")


def parameters(item: griffe.Object) -> list[tuple[str, object, str]]:
    """The name, default and kind of each. A class without an `__init__` takes its fields."""
    if (function := item if item.is_function else item.members.get("__init__")) is not None:
        given = [(each.name, each.default, each.kind.name) for each in function.parameters]
    else:
        fields = (each for each in item.all_members.values() if each.is_attribute and each.annotation)
        given = [(each.name, each.value, "") for each in fields if not re.search(r"Var\b", str(each.annotation))]
        given = [each for each in given if "instance-attribute" in item[each[0]].labels]
    return [each for each in given if each[0] not in ("self", "cls")]


def prose(item: griffe.Object) -> Iterator[str]:
    """A docstring as Markdown, with its arguments as a list."""
    for section in item.docstring.parse("google", warnings=False) if item.docstring else ():
        if isinstance(section.value, str):
            yield from map(fenced_if_equations, section.value.split("\n\n"))
        else:
            named = ((getattr(each, "name", f"raises {each.annotation}"), each.description) for each in section.value)
            yield "\n".join(f"- `{name}`: {' '.join(text.split())}" for name, text in named)


def fenced_if_equations(paragraph: str) -> str:
    """Markdown would run their lines together."""
    is_equations = " = " in paragraph and "`" not in paragraph and not paragraph.endswith((".", ":"))
    return f"```text\n{textwrap.dedent(paragraph)}\n```" if is_equations else paragraph


if __name__ == "__main__":
    old = PAGE.read_text(encoding="utf-8")
    if "--check" not in sys.argv:
        PAGE.write_text(filled(old), encoding="utf-8")
    elif filled(old) != old:
        sys.exit("docs/reference.md is out of date: run python docs/fill_reference.py")
