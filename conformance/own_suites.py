"""Proof 3, on one case of our own suites: Arm's model as the device, and Arm's verifier on the exported test."""

from differences import explain_model
from findings import Findings

from refmodel import InvalidCase, RefmodelError, Unsupported, verify
from refmodel.devices.tosa import ArmModel
from refmodel.ops.case import Case
from refmodel.vectors.suites import Selection, plans_by_id


def prove_case(suite: str, identifier: str) -> Findings:
    case, found = plans_by_id(Selection(suite))[identifier].build(), Findings(f"{suite}/{identifier}")
    try:
        problem = _model_problem(case)
    except Unsupported as reason:
        found.counts[f"3: {suite}: left out, because {reason}"] += 1
        return found
    found.counts[f"3: {suite}: cases"] += 1
    found.counts[f"3: {suite}: cases that Arm's model passes"] += not problem
    if problem:
        found.differ(explain_model(case, problem), problem)
    return found


def _model_problem(case: Case) -> str:
    try:
        outputs = ArmModel()(case.private_copy())
    except Unsupported:
        raise
    except RefmodelError as error:
        refused = isinstance(error, InvalidCase) and case.expected_error
        return "" if refused else f"{type(error).__name__}: {error}"
    if case.expected_error:
        return "it ran an invalid case"
    verdict = verify(case, outputs)
    return "" if verdict.ok else str(verdict)
