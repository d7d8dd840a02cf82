"""docs/ir.md is up to date, and leaves out no op and no pass."""

import re

import document_ir
from benday import _native
from support import ROOT, execute

PAGE = (ROOT / "docs/ir.md").read_text()


def test_the_page_is_up_to_date():
    assert document_ir.page() == PAGE, document_ir.INTRODUCTION


def test_it_lists_every_op():
    listed = re.findall(r"^\| `benday\.(\w+)`", PAGE, re.MULTILINE)
    registered = [name.removeprefix("benday.") for name in _native.dialect_operations()]
    assert sorted(listed) == sorted(registered)


def test_it_lists_every_pass():
    flags = re.findall(r"^ +(--benday-[\w-]+)", execute("benday-opt", "--help"), re.MULTILINE)
    assert flags
    assert set(re.findall(r"^### `(.*)`", PAGE, re.MULTILINE)) == set(flags)
