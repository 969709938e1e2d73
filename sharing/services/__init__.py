"""Each checks permission, acts and audits."""
