"""The pages that show recent runs."""

from fastapi import FastAPI

from passwire_server.access import Access
from passwire_server.service import Service


def add_trace_routes(app: FastAPI, service: Service, access: Access) -> None:
    pass
