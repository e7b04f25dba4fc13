"""For every command that measures: choose the supervisor, and hand it the job."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from accelbench import endpoints, paths, resolve
from accelbench.backends import interpreters
from accelbench.backends.registry import KINDS
from accelbench.cli.flags import MeasureFlags, user_path
from accelbench.cli.stopping import Stop
from accelbench.config import Config
from accelbench.errors import InputError
from accelbench.exit_codes import DONE
from accelbench.host import cpus
from accelbench.job import Job
from accelbench.private import private_supervisor
from accelbench.protocol import JobSpec
from accelbench.report_file import Destination
from accelbench.toolchains import places

if TYPE_CHECKING:
    from accelbench.cli.outcome import Ending


def measure_command(flags: MeasureFlags) -> int:
    user = flags.load_config()
    if (attended := perform(flags, user, flags.spec(user))) is None:
        return DONE
    from accelbench.cli import outcome

    return outcome.deliver(*attended, flags.as_json)


def perform(flags: MeasureFlags, user: Config, spec: JobSpec) -> tuple[Ending, Destination] | None:
    """How the job ended, and where its report belongs. None once a detached job's id is printed."""
    if flags.private and (flags.remote is not None or flags.detach):
        raise InputError(
            "--private does without a daemon, which --remote and --detach need. Drop one."
        )
    if flags.detach and flags.report is not None:
        raise InputError(
            "A detached job's report stays on the board. Give --report to `bench result`."
        )
    if flags.remote is not None or flags.detach or _suits_local_daemon(flags, user, spec):
        flags.refuse_commands(user)
        return _through_daemon(flags, spec)
    site = flags.site(user)
    resolve.resolve(spec, Config(), site)  # For its refusals, before anything starts.
    destination, stop = _destination(flags, spec), Stop(outlive_terminal=bool(spec.soak))
    with private_supervisor(site) as supervisor:
        # Imported here so that its time passes while the supervisor starts.
        from accelbench.cli import attend

        return attend.privately(supervisor, spec, destination, stop), destination


def _through_daemon(flags: MeasureFlags, spec: JobSpec) -> tuple[Ending, Destination] | None:
    from accelbench.cli import attend
    from accelbench.client import address

    where = address.find(flags.remote)
    if flags.detach:
        click.echo(attend.detached(where, spec))
        return None
    destination = _destination(flags, spec)
    return attend.submitted(where, flags.remote, spec, Stop()), destination


def _suits_local_daemon(flags: MeasureFlags, user: Config, spec: JobSpec) -> bool:
    """Not if that would drop something that this run was given, such as a meter or a CPU mask."""
    return (
        not flags.private
        and any(endpoints.knock(endpoint) is None for endpoint in endpoints.local_candidates())
        and flags.local_command(user) is None
        and flags.meter not in user.meters
        and not os.environ.get(paths.SYSROOT_VARIABLE)
        and len(cpus.allowed_cpus()) == os.cpu_count()
        and not _needs_own_backend(flags, user, spec)
    )


def _needs_own_backend(flags: MeasureFlags, user: Config, spec: JobSpec) -> bool:
    """A daemon has neither the user's environments nor leave to take every option."""
    site = flags.site(user)

    def resolved(for_owner: bool) -> Job | None:
        with suppress(InputError):
            return resolve.resolve(spec, Config(), site, for_owner=for_owner)
        return None

    if (job := resolved(for_owner=False)) is None:
        # What not even the owner can resolve, such as an interpreter's name, may be the daemon's.
        return resolved(for_owner=True) is not None
    choices = [interpreters.settled(model.backend, site.interpreters) for model in job.models]
    setups = [KINDS[one.name].device(one).setup for one in choices if one.name in KINDS]
    return any(one.python for one in choices) or any(map(places.installed, filter(None, setups)))


def _destination(flags: MeasureFlags, spec: JobSpec) -> Destination:
    report = None if flags.report is None else user_path(flags.report)
    return Destination(report, len(spec.models), files_read(flags, spec))


def files_read(flags: MeasureFlags, spec: JobSpec) -> list[Path]:
    """Nothing that the command writes may replace one of these."""
    files = [flags.config, flags.reference, *flags.artifact_notes]
    for model in spec.models:
        files += [model.local_path, model.local_inputs, *(a.local_path for a in model.artifacts)]
    return [user_path(path) for path in files if path]
