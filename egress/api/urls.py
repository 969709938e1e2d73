from egress.api import policies, secrets
from workspaces.api.urls import url

P = "egress-policies/(?P<policy>[^/]+)"

urlpatterns = [
    url("egress-policies", policies.Policies),
    url(P, policies.OnePolicy),
    url(P + "/test", policies.TestPolicy),
    url("secrets", secrets.Secrets),
    url("secrets/(?P<secret>[^/]+)", secrets.OneSecret),
]
