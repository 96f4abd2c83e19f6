from django.contrib import admin
from django.contrib.staticfiles.views import serve
from django.urls import include, path
from tenants import views

urlpatterns = [
    path("admin/", admin.site.urls),
    path("routines/", include("routines.django.urls")),
    path("tenants/<slug:slug>", views.sign_up),
    path("tenants/<slug:slug>/reminder", views.reminder),
    path("tenants/<slug:slug>/imports", views.upload),
    path("static/<path:path>", serve, {"insecure": True}),  # The admin's. A real site has a server for them.
]
