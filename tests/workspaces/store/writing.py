from workspaces.store import Author

AUTHOR = Author("tester", "file.write")


def put(draft, path, data=b""):
    return draft.write(path, draft.staging.add([data]), parents=True)


def write(store, files):
    return store.edit(AUTHOR, lambda draft: [put(draft, *item) for item in files.items()])[0]


def read(store, path, revision=None):
    tree = store.tree(revision)
    return b"".join(tree.read(tree.find_file(path).node))


def count(store, table):
    return store.db.value(f"SELECT count(*) FROM {table}")
