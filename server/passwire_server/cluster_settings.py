"""The settings that make a server part of a farm."""

from pydantic import BaseModel, Field


class ClusterSettings(BaseModel):
    store: str | None = Field(
        None, description="A store that replicas share: s3://, gs://, az:// or file://."
    )
    store_timeout_seconds: float = Field(
        1, gt=0, description="A job's wait for the shared store, before it goes on without."
    )
    dask: str | None = Field(None, description="A Dask scheduler, whose workers run the jobs.")
