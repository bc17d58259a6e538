"""The outcomes as JUnit XML, which CI services show: a suite for each file, and a case for each test."""

import re
from collections.abc import Sequence
from itertools import groupby
from xml.etree import ElementTree

from kovan.testing.tester import Outcome

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def junit_xml(outcomes: Sequence[Outcome], coverage: Sequence[str]) -> bytes:
    root = ElementTree.Element("testsuites", _totals(outcomes), name="kovan test")
    for file, group in groupby(outcomes, lambda each: _allowed(str(each.file))):
        own = list(group)
        suite = ElementTree.SubElement(root, "testsuite", _totals(own), name=file)
        for outcome in own:
            place = {"classname": file, "file": file, "line": str(outcome.line or 1)}
            case = ElementTree.SubElement(
                suite, "testcase", place, name=_allowed(outcome.name), time=f"{outcome.seconds:.3f}"
            )
            if outcome.failures:
                message = _allowed(outcome.failures[0].partition("\n")[0])
                problem = ElementTree.SubElement(case, "error" if outcome.is_invalid else "failure", message=message)
                problem.text = _allowed(outcome.explanation())
    if coverage:
        ElementTree.SubElement(root[-1], "system-out").text = _allowed("\n".join(coverage))
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def _totals(outcomes: Sequence[Outcome]) -> dict[str, str]:
    errors = sum(each.is_invalid for each in outcomes)
    return {
        "tests": str(len(outcomes)),
        "failures": str(sum(bool(each.failures) for each in outcomes) - errors),
        "errors": str(errors),
        "time": f"{sum(each.seconds for each in outcomes):.3f}",
    }


def _allowed(text: str) -> str:
    return _NOT_IN_XML.sub(lambda found: ascii(found[0])[1:-1], text)
