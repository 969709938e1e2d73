from django.apps import AppConfig


class EgressConfig(AppConfig):
    name = "execution.egress"

    def ready(self) -> None:
        from execution.egress import loading
        from execution.egress.services import enforcement
        from workspaces import policy_names
        from workspaces.services.workspaces import on_withdrawn

        on_withdrawn.insert(0, lambda workspace: enforcement.apply_now())
        policy_names.sources.append(loading.mode_of)
