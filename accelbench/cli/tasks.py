"""Every command, under the task that it serves, in the order of `bench --help`."""

from __future__ import annotations

import click

from accelbench.cli import commands, result_commands
from accelbench.cli import daemon_commands as daemon
from accelbench.cli.compare_flags import compare
from accelbench.cli.convert_flags import convert
from accelbench.cli.cut import cut
from accelbench.cli.diagnose_flags import diagnose
from accelbench.cli.fleet_commands import fleet
from accelbench.cli.ops import ops
from accelbench.cli.probe import probe
from accelbench.cli.prune import prune
from accelbench.cli.runner_template import runner_template
from accelbench.cli.service import service

TASKS: dict[str, list[click.Command]] = {
    "Measure": [
        commands.run,
        commands.soak,
        compare,
        diagnose,
    ],
    "Read results": [
        result_commands.leaderboard,
        result_commands.visualize,
        result_commands.export,
        commands.verify,
    ],
    "Look at and change models": [
        commands.list_,
        commands.inspect,
        commands.fetch,
        convert,
        prune,
        cut,
    ],
    "Set up this machine": [
        commands.env,
        commands.setup,
        commands.cache,
        commands.completion,
    ],
    "Set up boards": [
        service,
        daemon.serve,
        daemon.keygen,
        daemon.allow,
        daemon.pair,
    ],
    "Manage jobs on boards": [
        fleet,
        daemon.jobs,
        daemon.watch,
        daemon.result,
        daemon.cancel,
        daemon.delete,
    ],
    "Bring up a chip": [
        ops,
        probe,
        runner_template,
        commands.conformance,
    ],
}
