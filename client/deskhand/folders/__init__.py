"""Copies a folder to or from a workspace, moving only what differs."""

from deskhand.folders.pulling import pull
from deskhand.folders.pushing import push
from deskhand.folders.reports import Progress, Report, Skip

__all__ = ["Progress", "Report", "Skip", "pull", "push"]
