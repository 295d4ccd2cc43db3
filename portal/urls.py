from django.conf import settings
from django.contrib import admin
from django.urls import include, path
from django.views.generic import RedirectView

from portal.api.health import healthz
from portal.api.site import api

admin.site.index_title = "Dashboard"

urlpatterns = [
    path("", RedirectView.as_view(pattern_name="admin:index")),
    path("admin/", admin.site.urls),
    path("api/", api.urls),
    path("healthz", healthz),
]
if settings.OIDC_ISSUER:
    urlpatterns.append(path("oidc/", include("accounts.sso")))
