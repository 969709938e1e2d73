"""What a workspace hands to the outside: artifacts and assets."""
