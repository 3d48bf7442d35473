"""envkit doctor, on this node."""

from dataclasses import dataclass

import typer

from envkit.cli import options, output
from envkit.cli.findings import OutputOptions, conclusion, print_finding
from envkit.cli.repair import repair_record
from envkit.compat.selection import require_known_gpus
from envkit.compat.verdict import Target
from envkit.doctor.context import CheckContext
from envkit.doctor.examine import examine, open_context
from envkit.doctor.foreign import ForeignPython, active_python, named_python
from envkit.envs import catalog
from envkit.envs.prefix import Prefix
from envkit.envs.record import EnvRecord
from envkit.keras import directory as keras_dir
from envkit.sites.loading import load_site
from envkit.sites.recognition import known_site
from envkit.sites.storage import choose_prefix

LINK_KERAS = "envkit keras link"


@dataclass(frozen=True)
class Examination:
    name: str | None
    python: str | None
    site: str | None
    told: Target
    quick: bool
    require_gpu: bool
    timeout: int
    showing: OutputOptions

    def run(self) -> int:
        return self._conclude(self._examine(), [])

    def run_and_fix(self, *, dry_run: bool, yes: bool) -> int:
        """Safe are those that lose nothing, and touch no environment but envkit's own."""
        context = self._examine()
        safe = (context.remedy, LINK_KERAS) if context.record else (LINK_KERAS,)
        proposed = {each.fix for each in context.findings if each.status in ("warn", "fail")}
        fixes = [fix for fix in safe if fix in proposed]
        output.note(f"\nSafe fixes: {'; '.join(fixes) or 'none'}")
        if dry_run or not fixes:
            return self._conclude(context, fixes)
        output.confirm("Apply them?", yes=yes)
        if context.record and context.remedy in fixes:
            repair_record(context.record, dry_run=False)
        if LINK_KERAS in fixes:
            layout = context.record.layout if context.record else Prefix(choose_prefix(None).path)
            change = keras_dir.link(layout.keras, is_explicit=False, dry_run=False)
            output.note("\n".join([*change.actions, ""]))
        return self._conclude(self._examine(), fixes)

    def _subject(self) -> tuple[EnvRecord | ForeignPython | None, str]:
        if self.python is not None:
            return named_python(self.python), ""
        if self.name is not None:
            return catalog.find(self.name), ""
        found = catalog.active_or_newest()
        if not catalog.active():
            foreign = active_python(options.the_matrix(), even_without_framework=not found)
            if foreign:
                return foreign, f", {foreign.reason}"
        return (found[0], f", {found[1]}") if found else (None, "")

    def _examine(self) -> CheckContext:
        require_known_gpus(self.told)
        subject, reason = self._subject()
        tell = output.note if self.showing.as_json else output.say
        if isinstance(subject, EnvRecord):
            tell(f"Checking {subject.name}{reason}\nENV = {subject.path}")
        elif subject:
            tell(f"Checking {subject.python}{reason}")
        with open_context(
            subject,
            options.the_matrix(),
            known_site() if self.site is None else load_site(self.site),
            self.told,
            quick=self.quick,
            require_gpu=self.require_gpu,
            training_seconds=self.timeout,
        ) as context:
            for finding in examine(context):
                if not self.showing.as_json:
                    print_finding(finding, context.record, self.showing.verbose)
            # While its folder for probes is still there.
            _ = context.node, context.whole_remedy
        return context

    def _conclude(self, context: CheckContext, fixes: list[str]) -> int:
        is_ok = all(finding.status != "fail" for finding in context.findings)
        path = context.record.path if context.record else context.foreign and context.foreign.python
        self.showing.write_report(path or "none", context.findings)
        if self.showing.as_json:
            output.print_json(
                {
                    "ok": is_ok,
                    "environment": path
                    and {"name": context.record and context.record.name, "path": path},
                    "findings": context.findings,
                    "node": context.node,
                    "fixes": fixes,
                    "replacement": context.whole_remedy if context.foreign else None,
                }
            )
        else:
            output.say(f"\n{conclusion(context.findings)}")
            if context.foreign:
                typer.echo(
                    f"To have envkit make an environment in its place:\n  {context.whole_remedy}"
                )
        return 0 if is_ok else 1
