"""Finding the control groups that limit this process, in either version."""

from __future__ import annotations

from pathlib import Path

from accelbench.host.files import read_optional


def folders(controller: str, root: Path) -> list[Path]:
    """This process's group and its ancestors, since a limit on any of them applies."""
    mount = root / "sys/fs/cgroup"
    found = []
    for line in read_optional(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        top = mount / controller if controllers else mount
        # In a container the host's path may not exist, and the top is the container's own group.
        inner = Path(group.lstrip("/"))
        found += [top / part for part in (inner, *inner.parents) if (top / part).is_dir()]
    return found
