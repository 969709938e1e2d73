from django.apps import AppConfig


class EgressConfig(AppConfig):
    name = "egress"

    def ready(self) -> None:
        from egress import loading
        from egress.services import enforcement
        from workspaces import policy_names
        from workspaces.services.workspaces import on_withdrawn

        on_withdrawn.insert(0, lambda workspace: enforcement.apply_now())
        policy_names.sources.append(loading.mode_of)
