"""Copies a folder to or from a workspace, moving only what differs."""

from deskhand.folders.plans import Progress, Report, Skip
from deskhand.folders.pulling import pull
from deskhand.folders.pushing import push

__all__ = ["Progress", "Report", "Skip", "pull", "push"]
