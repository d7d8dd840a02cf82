"""Fails if two files of the given folders, or of the product, define the same C++ name.

The compiler sees one source at a time. If two of them define different classes or inline functions
under one name, the linker silently keeps one version of each function, destructors included.
Anonymous namespaces are exempt. An alias counts only in a header, where it keeps two headers from
meeting. This reads tokens, so it needs no build and takes under a second.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import takewhile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PRODUCT = [ROOT / folder for folder in ("include", "lib", "python", "tools")]

TOKEN = re.compile(
    r"""(?P<skipped> //[^\n]* | /\*.*?\*/ | ^[ \t]*\#(?:\\\n|[^\n])* | \[\[[^\]]*\]\]
                   | R"(?P<fence>\w*)\(.*?\)(?P=fence)" | "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*' )
      | \d[\w']* | (?:\w+::)*(?:operator[^\s\w(]+|\w+) | \S""",
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
TYPE_KEYWORDS = {"class", "struct", "union", "enum"}


def skip_group(tokens: Iterator[str], opening: str, closing: str) -> list[str]:
    """Takes the tokens up to the one that closes the group which has just been opened."""
    inner, depth = [], 1
    for token in tokens:
        depth += (token == opening) - (token == closing)
        if depth == 0:
            break
        inner.append(token)
    return inner


def without_decorations(head: list[str]) -> list[str]:
    """The words of a declaration, less its template's parameters and its attributes."""
    tokens, kept = iter(head), []
    for token in tokens:
        if token in ("template", "alignas", "__attribute__"):
            if next(tokens, "") == "<":
                skip_group(tokens, "<", ">")
        else:
            kept.append(token)
    return kept


def parameter_types(group: str) -> str:
    """`(int count = 1, Value value)` gives `int, Value`. Every parameter here has a name."""
    parameters = group[1:-1].split(" , ")
    return ", ".join(re.sub(r" \w+$", "", each.split(" = ")[0]) for each in parameters)


def name_defined_by(head: list[str], has_body: bool, is_header: bool) -> str | None:
    """The name to which a declaration at namespace scope gives a meaning in other files too.

    In `head`, all that is in parentheses is one word.
    """
    words = without_decorations(head)
    if len(words) < 2 or "static" in words:
        return None
    declarator = list(takewhile(lambda word: word[0] not in "(=", words))
    after = "".join(words[len(declarator) :][:1])
    if words[0] in TYPE_KEYWORDS and (not after or ":" in declarator):
        name = [word for word in words if word not in TYPE_KEYWORDS and word != "final"]
        return "".join(takewhile(":".__ne__, name)) if has_body else None
    if words[0] == "using":
        return words[1] if is_header and "=" in words else None
    if words[0] == "typedef":
        return words[-1] if is_header else None
    if not after.startswith("("):
        return declarator[-1] if "inline" in words else None
    if has_body and {"inline", "constexpr", "template"} & set(head):
        return f"{declarator[-1]}({parameter_types(after)})"
    return None


def definitions_in(path: Path) -> Iterator[tuple[str, object]]:
    """Each name, with what tells its meanings apart. Only an alias may be repeated."""
    tokens = (match[0] for match in TOKEN.finditer(path.read_text()) if not match["skipped"])
    scopes: list[str] = []
    head: list[str] = []
    for token in tokens:
        if token == "(":
            head.append(f"({' '.join(skip_group(tokens, '(', ')'))})")
            continue
        if token not in "{};":
            head.append(token)
            continue
        if token == "}":
            scopes.pop()
        elif token == "{" and "namespace" in head[:2]:
            scopes.append("" if head[-1] == "namespace" else head[-1])
        else:
            if token == "{":
                skip_group(tokens, "{", "}")
            name = name_defined_by(head, has_body=token == "{", is_header=path.suffix == ".h")
            if name and all(scopes):
                yield "::".join([*scopes, name]), tuple(head) if head[0] == "using" else path
        head = []


def clashes(folders: Iterable[Path]) -> dict[str, list[Path]]:
    meanings: dict[str, dict[object, Path]] = defaultdict(dict)
    for folder in folders:
        for path in [*folder.rglob("*.h"), *folder.rglob("*.cpp")]:
            for name, meaning in definitions_in(path):
                meanings[name][meaning] = path
    return {name: sorted(each.values()) for name, each in meanings.items() if len(each) > 1}


def main() -> None:
    found = clashes([Path(argument) for argument in sys.argv[1:]] or PRODUCT)
    for name, paths in found.items():
        print(f"{name} is defined in {' and in '.join(map(str, paths))}")
    if found:
        sys.exit("rename one of each, or move it into an anonymous namespace")


if __name__ == "__main__":
    main()
