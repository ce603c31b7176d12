"""The settings that make a server part of a farm."""

from pydantic import BaseModel


class ClusterSettings(BaseModel):
    pass
