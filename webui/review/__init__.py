"""Searches, counts and charts an audit log that may be very long."""
