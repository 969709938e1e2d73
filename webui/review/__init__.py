"""What the audit pages show of a log that may be very long."""
