"""JUnit XML: a test for the verdict, one for each op without findings, and one for each finding."""

from xml.etree.ElementTree import Element

from . import claims
from .finding_text import finding_line, finding_text
from .record import OpResult, Result
from .text import plural
from .xml_tree import add, document


def junit(result: Result) -> bytes:
    """Return the result as JUnit XML, for the test dashboards of CI services."""
    root = Element("testsuites", name="poolcert")
    suite = add(root, "testsuite", {"name": f"poolcert.{result.backend}"})
    _add_verdict(suite, result)
    explained = {op for finding in result.findings for op in finding.ops}
    for op in result.ops:
        if op.op not in explained:
            _add_op(suite, result, op)
    for finding in result.findings:
        test = _add_test(suite, f"{finding.op}[{finding.case_id}]")
        attributes = {"type": finding.kind, "message": finding_line(finding)}
        add(test, "failure", attributes, finding_text(finding, result=result))
    tags = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    summary = {name: str(len(suite.findall(f".//{tag}"))) for name, tag in tags.items()}
    for element in (root, suite):
        element.attrib.update(summary, time=f"{result.seconds:.3f}")
    return document(root)


def _add_test(suite: Element, name: str) -> Element:
    return add(suite, "testcase", {"classname": suite.attrib["name"], "name": name})


def _add_verdict(suite: Element, result: Result) -> None:
    """Add a test for the verdict. A run can fall short with no finding, and is then not green."""
    test = _add_test(suite, "verdict")
    summary = f"{result.verdict} ({'; '.join(claims.scope(result))}), {claims.case_summary(result)}"
    if result.verdict == "certified":
        add(test, "system-out", text=summary)
    else:
        tag = "failure" if result.verdict == "failed" else "error"
        add(test, tag, {"message": summary}, "\n".join(result.reasons))


def _add_op(suite: Element, result: Result, op: OpResult) -> None:
    test = _add_test(suite, op.op)
    summary = f"{plural(op.counts.judged, 'case')} judged, {op.counts.unsupported:,} refused"
    if op.counts.over_limit:
        summary += f", {op.counts.over_limit:,} not judged"
    if op.counts.fell_back:
        summary += f", {op.counts.fell_back:,} fell back"
    verdict = claims.op_verdict(result, op)
    if verdict == "failed":
        add(test, "failure", {"message": summary}, "\n".join(result.reasons))
    elif verdict == "incomplete":
        add(test, "skipped", {"message": summary})
    else:
        add(test, "system-out", text=summary)
