"""How /workspace is mounted, and how changes get in and out of it.

With FUSE, /workspace is a kernel overlay (`volume`). Its lower layer is one revision, served
read-only (`fuse`), so a container starts at once at any size and reads lazily. Its upper layer is a
directory on the scratch disk, so writes run at disk speed. In copy mode it is a plain directory,
treated as an upper layer over the empty revision 0. All other code is shared.

`ChangeTracker` keeps `synced`, the tree as of the last scan or push. A `Scan` walks the upper
layer, where a `Watch` has reported changes, and reads the files that its `ScanCache` does not vouch
for. Its difference from `synced` joins the `Pending` changes, each with the writers that
`Attribution` suspects. `Syncer` commits those, a group of writers at a time. It also has `Push`
write the head's difference from `synced` through the mount, and then updates `synced`, so that a
pushed file is never taken for a command's work.
"""
