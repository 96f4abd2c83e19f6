"""For `include("routines.django.urls")`, under any prefix."""

from django.urls import path

from routines.django.views import dashboard

app_name = "routines"
urlpatterns = [path("", dashboard, name="dashboard"), path("<path:path>", dashboard)]
