"""What is still to do for a member, in order."""

from envkit.onboarding.member import Member, Step
from envkit.onboarding.steps import doctor as proof
from envkit.onboarding.steps import environments, keras, shell, workplace

# Those after the first need its prospects. The ones that may wait or fail alone come last.
SUBJECTS = (
    environments.steps,
    keras.link_steps,
    workplace.site_steps,
    shell.steps,
    workplace.kernel_steps,
    workplace.starter_steps,
    keras.dataset_steps,
)


def plan_steps(member: Member, *, with_doctor: bool) -> list[Step]:
    subjects = (*SUBJECTS, proof.steps) if with_doctor else SUBJECTS
    return [step for subject in subjects for step in subject(member)]
