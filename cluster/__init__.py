"""Several nodes serving one installation. A single machine uses none of this.

A workspace lives on one node, its home (`homes`), and each change is shipped to its replica in
object storage (`shipping`). Other nodes pass its requests on (`forwarding`). Start at `placement`.
"""
