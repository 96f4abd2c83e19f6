"""Who may reach the web app. It has all the pages and the API."""

from contextlib import suppress
from typing import Any

from django.conf import global_settings, settings
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.http import JsonResponse
from django.middleware.csrf import CsrfViewMiddleware, get_token
from django.urls import NoReverseMatch, is_valid_path, reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt, ensure_csrf_cookie

VIEW, CHANGE = "routines.view_dashboard", "routines.change_dashboard"


def _dashboard(request: Any, path: str = "", **_: object) -> Any:
    # Django imports its URLs in workers and commands too, which can spare FastAPI.
    from routines.django.bridge import forward
    from routines.web import Viewer

    if path.startswith("static/"):
        return forward(request, path, None)
    user, is_update = request.user, request.headers.get("X-Requested-With") == "XMLHttpRequest"
    is_for_programs = f"{path}/".startswith(("api/", "metrics/")) or is_update
    if not user.is_authenticated:
        if is_for_programs:  # The web app asks for a bearer token, which no browser adds by itself.
            return forward(request, path, None)
        return redirect_to_login(request.get_full_path(), _login_url())

    can_write = _may(user, CHANGE)
    if not (can_write or _may(user, VIEW)):
        problem = f"user: must be staff, with the permission {VIEW} or {CHANGE}"
        if is_for_programs:
            return JsonResponse({"detail": problem}, status=403)
        raise PermissionDenied(problem)
    if path == "api/csrf":
        return _csrf_header(request)
    if not _passes_csrf_check(request):
        return JsonResponse({"detail": "csrf: Django's check failed; see its log"}, status=403)
    return forward(request, path, Viewer(can_write, str(user.get_username())))


# It makes these two checks itself, for users but not for tokens.
dashboard = csrf_exempt(_dashboard)
dashboard.login_required = False


def _may(user: Any, permission: str) -> bool:
    is_insider = getattr(user, "is_staff", False) or getattr(user, "is_superuser", False)
    return bool(is_insider and user.has_perm(permission))


def _login_url() -> str:
    """Many a project has no login but the admin's, and leaves `LOGIN_URL` at a page that does not exist."""
    if settings.LOGIN_URL == global_settings.LOGIN_URL and not is_valid_path(settings.LOGIN_URL):
        with suppress(NoReverseMatch):
            return str(reverse("admin:login"))
    return str(settings.LOGIN_URL)


def _passes_csrf_check(request: Any) -> bool:
    _ = request.body  # The check would use up a form's.
    return CsrfViewMiddleware(_dashboard).process_view(request, _dashboard, (), {}) is None


def _csrf_header(request: Any) -> Any:
    def answer(request: Any) -> Any:
        name = settings.CSRF_HEADER_NAME.removeprefix("HTTP_").replace("_", "-")
        return JsonResponse({name: get_token(request)})

    return never_cache(ensure_csrf_cookie(answer))(request)
