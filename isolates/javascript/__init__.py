"""The JavaScript isolate: a Deno process with no permissions, around a small runtime of ours."""
