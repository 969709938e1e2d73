"""The routes under /egress-policies and /secrets."""
