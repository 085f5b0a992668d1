"""A stress report as text and as JSON."""

from collections.abc import Sequence
from textwrap import indent
from typing import Any

from evalkit.core.run import NO_NODE
from evalkit.core.text import in_columns, one_line
from evalkit.gate.pairs import count
from evalkit.stress.faults import FAMILIES, FAMILY_OF
from evalkit.stress.findings import Finding, Report


def render(report: Report, options: Sequence[str]) -> str:
    """`options` are those of the command that a reproduction needs too."""
    found = count(len(report.findings), "finding") if report.findings else "nothing found"
    head = f"{report.verdict.verdict.upper()}  {report.suite}"
    if report.runs or report.findings:
        head += f"  {found} in {count(report.runs, 'run')}, from {count(report.cases, 'case')}"
    blocks = [
        _finding(at, each, report, options) for at, each in enumerate(report.findings.values(), start=1)
    ]
    blocks += [*report.problems, _table(report), "\n".join([*_figures(report), *report.notes])]
    return "\n\n".join([head, *(indent(block, "  ") for block in blocks if block)])


def as_json(report: Report, options: Sequence[str]) -> dict[str, Any]:
    return {
        "name": report.suite,
        "verdict": report.verdict.verdict,
        **{
            name: getattr(report, name) for name in ("cases", "runs", "unrecorded", "not_tried", "live_calls")
        },
        "findings": [_finding_json(each, report, options) for each in report.findings.values()],
        "survival": [
            {"node": node or None, "kind": kind, "tried": tried, "survived": report.survived[node, kind]}
            for (node, kind), tried in sorted(report.tried.items())
        ],
        "notes": report.notes,
    }


def _command(finding: Finding, report: Report, options: Sequence[str]) -> str:
    return finding.trigger.command(report.goldset, [*options, "--live"] if finding.live else options)


def _finding(number: int, finding: Finding, report: Report, options: Sequence[str]) -> str:
    trigger = finding.trigger
    node = f', node "{finding.node}"' if finding.node else ""
    lines = [f'case "{trigger.case}"{node}, {trigger.in_words()}']
    if finding.unrecorded:
        lines.append(f"then a 503 for {count(finding.unrecorded, 'request')} that no cassette holds")
    if kinds := [k for k in FAMILY_OF if k in finding.kinds - {fault.kind for fault in trigger.faults}]:
        lines.append(f"also after: {', '.join(kinds)}")
    if not trigger.faults and len(finding.cases) > 1:
        lines.append(f"also in {count(len(finding.cases) - 1, 'other case')}")
    lines.append(_command(finding, report, options))
    return f"{number}. {one_line(finding.weakness.in_words())}\n" + indent(
        "\n".join(map(one_line, lines)), "   "
    )


def _finding_json(finding: Finding, report: Report, options: Sequence[str]) -> dict[str, Any]:
    weakness, trigger = finding.weakness, finding.trigger
    return {
        "kind": weakness.kind,
        "case": trigger.case,
        "node": finding.node or None,
        "faults": [str(fault) for fault in trigger.faults],
        "variant": trigger.variant,
        "exception": weakness.exception,
        "line": weakness.line or None,
        "message": weakness.text,
        "lasting": weakness.lasting,
        "unrecorded": finding.unrecorded,
        "fault_kinds": sorted(finding.kinds),
        "cases": sorted(finding.cases),
        "command": _command(finding, report, options),
    }


def _table(report: Report) -> str:
    if not report.tried:
        return ""

    def share(cells: list[tuple[str, str]]) -> str:
        tried = sum(report.tried[cell] for cell in cells)
        return f"{sum(report.survived[cell] for cell in cells)}/{tried}" if tried else "-"

    if not any(kind in FAMILY_OF for _, kind in report.tried):
        rows = [[name, share([("", name)])] for _, name in sorted(report.tried)]
        return in_columns(["variant", "route kept"], rows)
    rows = [
        [
            one_line(node) or NO_NODE,
            *(share([(node, kind) for kind in kinds]) for kinds in FAMILIES.values()),
            ", ".join(kind for kind in FAMILY_OF if report.survived[node, kind] < report.tried[node, kind]),
        ]
        for node in sorted({node for node, _ in report.tried})
    ]
    return in_columns(["survived", *FAMILIES, "broken by"], rows)


def _figures(report: Report) -> list[str]:
    figures = {
        "Runs with several faults": report.combined,
        "Unrecorded requests that got a 503": report.unrecorded,
        "Live calls": report.live_calls,
    }
    return [f"{name}: {number}." for name, number in figures.items() if number]
