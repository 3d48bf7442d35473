"""Plan what is still to do for a member, and do it step by step."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from envkit.compat.matrix import Matrix
from envkit.errors import EnvkitError
from envkit.onboarding.journal import read_journal
from envkit.onboarding.lab_file import read_lab
from envkit.onboarding.member import Member, Step, StepState
from envkit.onboarding.planner import Planner
from envkit.onboarding.steps import doctor, environments, keras, shell, workplace
from envkit.progress import Progress
from envkit.sites.node import require_supported_machine

# The first lists the environments, which the others need. Those that may wait or fail come last.
STEP_PLANNERS = (
    environments.steps,
    keras.link_steps,
    workplace.site_steps,
    shell.steps,
    workplace.kernel_steps,
    workplace.starter_steps,
    keras.dataset_steps,
)


def plan_onboarding(
    lab_file: Path | None, matrix: Matrix, prefix: str | None, shell_name: str, *, with_doctor: bool
) -> tuple[Member, list[Step]]:
    """Compare the account with the lab's file, and list the steps that are left."""
    require_supported_machine()
    journal = read_journal()
    planner = Planner(read_lab(lab_file), matrix, journal.prefix if prefix is None else prefix)
    if planner.prefix_option is not None:
        journal.prefix = str(planner.prefix)
    member = Member(planner, journal, shell_name)
    steps = [step for plan_steps in STEP_PLANNERS for step in plan_steps(member)]
    if with_doctor:
        steps += doctor.steps(member)
    return member, steps


def run_steps(
    steps: Sequence[Step],
    open_progress: Callable[[], AbstractContextManager[Progress]],
    on_error: Callable[[EnvkitError], None],
) -> dict[str, StepState]:
    """Run steps in order, and return the state of each that was started.

    A required step's failure is raised. Any other goes to `on_error`, and the next step runs.
    """
    states: dict[str, StepState] = {}
    for number, step in enumerate(steps, 1):
        try:
            with open_progress() as progress:
                progress.say(f"[{number}/{len(steps)}] {step.summary}")
                step.run(progress)
            states[step.id] = "done"
        except EnvkitError as error:
            if step.is_required:
                raise
            states[step.id] = "failed"
            on_error(error)
        except KeyboardInterrupt:
            if step.is_required:
                raise
            states[step.id] = "stopped"
            break
    return states
