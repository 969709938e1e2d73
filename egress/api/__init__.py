"""/egress-policies and /secrets"""
