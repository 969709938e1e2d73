from django.conf import settings
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.csrf import csrf_exempt

from workspaces.api.errors import error_response
from workspaces.cluster import calls, link
from workspaces.store import DeskhandError


@csrf_exempt
def call(request: HttpRequest) -> HttpResponse:
    try:
        if not settings.CLUSTER or request.method != "POST":
            raise DeskhandError("ENOENT", "There is no such route.")
        return JsonResponse(calls.answer(request.headers.get(link.HEADER, ""), request.body))
    except Exception as error:
        return error_response(error)
