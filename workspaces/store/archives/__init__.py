"""Trees in and out as archives. Start at `pack`, or at `unpack`, which reads through `formats`."""
