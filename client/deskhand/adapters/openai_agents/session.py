"""A session's life: starting, snapshots and stopping."""

import asyncio
import io
import tarfile
from collections.abc import Collection
from contextlib import closing
from pathlib import Path
from typing import IO, cast

from agents.sandbox import Manifest
from agents.sandbox.util.tar_utils import should_skip_tar_member

from deskhand.adapters.openai_agents.files import FileSession, reading, spool, writing
from deskhand.adapters.openai_agents.state import check_manifest


def _without(archive: IO[bytes], skipped: Collection[Path]) -> IO[bytes]:
    kept = spool()
    with archive, tarfile.open(fileobj=archive) as old, tarfile.open(None, "w", kept) as new:

        def is_kept(name: str) -> bool:
            return not should_skip_tar_member(name, skip_rel_paths=skipped, root_name=None)

        for member in filter(lambda member: is_kept(member.name), old):
            content = old.extractfile(member) if member.isreg() else None
            if member.islnk() and not is_kept(member.linkname):  # It must now hold the bytes.
                content, size = old.extractfile(member), old.getmember(member.linkname).size
                member.type, member.linkname, member.size = tarfile.REGTYPE, "", size
            new.addfile(member, content)
    kept.seek(0)
    return kept


class DeskhandSandboxSession(FileSession):
    """Stopping it ends its commands, and leaves the workspace and its container to others."""

    _is_running = False

    async def running(self) -> bool:
        return self._is_running

    async def _start_workspace(self) -> None:
        """Unlike the SDK's, it never puts a snapshot over a workspace: that may hold newer work."""
        state = self.state
        if state.workspace_root_ready:
            await self._reapply_ephemeral_manifest_on_resume()
        elif state.is_new and await state.snapshot.restorable(dependencies=self.dependencies):
            with closing(await state.snapshot.restore(dependencies=self.dependencies)) as archive:
                await self.hydrate_workspace(archive)
            await self._reapply_ephemeral_manifest_on_resume()
        else:
            await self.apply_manifest()

    async def _validate_manifest_application(
        self,
        *,
        only_ephemeral: bool = False,
        manifest: Manifest | None = None,
        session_running: bool | None = None,
    ) -> None:
        check_manifest(manifest or self.state.manifest)

    async def _after_start(self) -> None:
        self._is_running = True

    async def _after_shutdown(self) -> None:
        self._is_running = False

    def _should_compute_snapshot_fingerprint_on_persist(self) -> bool:
        return False  # It serves only to decide on a restore, and would start a container.

    async def persist_workspace(self) -> io.IOBase:
        root, archive = self._workspace_root_path(), cast(IO[bytes], spool())
        with reading(root):
            async for piece in self._files.export(root.as_posix()):
                archive.write(piece)
        archive.seek(0)
        if skipped := self._persist_workspace_skip_relpaths():
            archive = await asyncio.to_thread(_without, archive, skipped)
        return cast(io.IOBase, archive)

    async def hydrate_workspace(self, data: io.IOBase) -> None:
        """Unpacks the archive as one revision, or not at all."""
        root = self._workspace_root_path()
        with writing(root):
            await self._files.unpack(cast(IO[bytes], data), root.as_posix(), keep_mac_metadata=True)
