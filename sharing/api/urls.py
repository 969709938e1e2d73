from sharing.api import artifacts, assets
from workspaces.api.urls import W, url

_ONE = W + "/artifacts/(?P<artifact>[^/]+)"

urlpatterns = [
    url(W + "/artifacts", artifacts.Artifacts),
    url(_ONE, artifacts.OneArtifact),
    url(_ONE + "/tokens", artifacts.Tokens),
    url(_ONE + "/tokens/(?P<token>[0-9]{1,18})", artifacts.OneToken),
    url(W + "/assets", assets.Assets),
    url(W + "/assets/(?P<asset>[0-9a-f]{32})", assets.OneAsset),
]
