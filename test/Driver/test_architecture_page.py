"""The layer that docs/architecture.md follows goes through the stages as the page says."""

import re
import sys

from support import ROOT, execute


def squeezed(text):
    return " ".join(text.split())


def test_each_excerpt_is_in_its_commands_output():
    page = (ROOT / "docs/architecture.md").read_text()
    execute(sys.executable, "-c", re.search(r"^```python\n(.*?)^```", page, re.M | re.S)[1])
    stages = re.findall(r"^```sh\n(.*?)^```\n```\w+\n(.*?)^```", page, re.M | re.S)
    assert len(stages) == page.count("```sh") > 0
    for command, excerpt in stages:
        output = execute("bash", "-euo", "pipefail", "-c", command)
        lines = map(squeezed, output.splitlines())
        for quoted in excerpt.splitlines():
            pattern = ".*".join(map(re.escape, squeezed(quoted).split("…")))
            # The search uses the lines up, so the excerpt must also be in order.
            assert any(re.fullmatch(pattern, line) for line in lines), f"{quoted}\n{output}"
