from django.contrib import admin
from django.urls import path
from tenants import views

urlpatterns = [path("admin/", admin.site.urls), path("tenants/<slug:slug>", views.sign_up)]
