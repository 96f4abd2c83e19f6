from django.urls import path
from tenants import views

urlpatterns = [path("tenants/<slug:slug>", views.sign_up)]
