"""The sandbox image: one root file system that both runtimes use."""
