import secrets

from workspaces.store.replicas import importing
from workspaces.store.replicas.exporting import Depth, Export


class Replica:
    """A chain and its parts, in memory."""

    def __init__(self):
        self.chain, self.objects, self.sent = [], {}, 0

    def ship(self, folder, *changed, depth=Depth.APPEND, is_committed=True):
        self.sent = 0

        def upload(name, path):
            self.objects[name] = path.read_bytes()
            self.sent += len(self.objects[name])

        exported = Export(folder, secrets.token_hex, upload).run(self.chain, changed, depth)
        self.chain = exported.chain if is_committed else self.chain
        self.objects = {part.name: self.objects[part.name] for part in self.chain}

    def restore(self, folder):
        folder.mkdir(exist_ok=True)
        importing.restore(folder, self.chain, lambda name, to: to.write_bytes(self.objects[name]))
        return folder
