"""Carrying out a plan for a Python caller."""

import warnings
from collections.abc import Callable

from h5studio.core.errors import ResultWarning
from h5studio.core.plans import Outcome, Report, Work
from h5studio.files.plan import Plan


def carry_out(plan: Plan[Work], run: Callable[[Plan[Work]], Outcome]) -> Outcome:
    """Run a plan, giving its warnings as `ResultWarning`s at the line that called the API."""
    _warn(plan.report)
    outcome = run(plan)
    _warn(outcome.report)
    return outcome


def _warn(report: Report) -> None:
    for warning in report.warnings:
        warnings.warn(warning, ResultWarning, stacklevel=4)
