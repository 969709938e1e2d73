from django.conf import settings
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.csrf import csrf_exempt

from cluster import calls, node_auth
from primitives.errors import DeskhandError
from workspaces.api.errors import error_response


@csrf_exempt
def call(request: HttpRequest) -> HttpResponse:
    try:
        if not settings.CLUSTER or request.method != "POST":
            raise DeskhandError("ENOENT", "There is no such route.")
        return JsonResponse(calls.answer(request.headers.get(node_auth.HEADER, ""), request.body))
    except Exception as error:
        return error_response(error)
