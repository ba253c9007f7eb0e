"""How many threads are worth starting."""

import os
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")
# Each gives the quota and the period: version 2 in one file, version 1 in two.
_LIMITS = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))


def available_cpus(cgroup: Path = _CGROUP) -> int:
    """The cores that this process may use. In a container, `os.cpu_count` gives the host's."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for names in _LIMITS:
        if (cgroup / names[0]).exists():
            quota, period = " ".join((cgroup / name).read_text() for name in names).split()
            if quota.isdecimal():
                return max(1, min(cpus, int(quota) // int(period)))
    return cpus
