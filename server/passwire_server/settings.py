"""A server's settings. Each is a flag of `passwire serve` and a PASSWIRE_* variable."""

import ipaddress
import os
from pathlib import Path

from pydantic import BaseModel, Field, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

from passwire_protos.data_dir import default_data_dir
from passwire_server.cluster_settings import ClusterSettings


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class Limits(BaseModel):
    """Published to clients."""

    max_module_bytes: int = Field(1 << 30, gt=0, description="A module, uncompressed.")
    max_upload_bytes: int = Field(1 << 30, gt=0, description="One request or upload, as sent.")
    max_pipeline_bytes: int = Field(1 << 18, gt=0, description="Pipeline text.")
    max_pipeline_steps: int = Field(4096, gt=0, description="Passes, with prerequisites.")
    max_nesting: int = Field(64, gt=0, le=200, description="Brackets in pipeline text or JSON.")
    max_seconds: float = Field(900, gt=0, description="One run, and the default timeout.")
    max_stall_seconds: float = Field(30, gt=0, description="A worker's wait for a client's hook.")
    max_queue: int = Field(256, ge=0, description="Jobs that wait for a worker.")
    max_event_bytes: int = Field(32 << 20, gt=0, description="A job's events and printed text.")
    max_worker_memory_bytes: int = Field(8 << 30, ge=1 << 30, description="One worker's memory.")
    max_store_bytes: int = Field(10 << 30, gt=0, description="The store on disk.")


class Settings(Limits, ClusterSettings, BaseSettings):
    model_config = SettingsConfigDict(env_prefix="PASSWIRE_", env_ignore_empty=True)

    host: str = Field("127.0.0.1", description="The address to listen on.")
    http_port: int = Field(8470, ge=0, le=65535, description="0 picks a free port.")
    grpc_port: int = Field(8471, ge=0, le=65535, description="0 picks a free port.")
    workers: int = Field(default_factory=_usable_cores, gt=0, description="Jobs that run at once.")
    data_dir: Path = Field(default_factory=default_data_dir, description="Store, token, engines.")
    plugin: list[str] = Field([], description="A module or file of passes: [ENGINE=]MODULE.")
    allow: list[str] = Field([], description="A restricted name to let through.")
    token: SecretStr | None = None

    @property
    def reachable_by_others(self) -> bool:
        try:
            return not ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host != "localhost"

    def published_limits(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in Limits.model_fields}
