"""A workspace's mounts."""

from django.urls import URLPattern

urlpatterns: list[URLPattern] = []
