"""What a farm's operator watches."""

from prometheus_client import Counter, Gauge

STORE_UP = Gauge(
    "passwire_shared_store_up", "Whether the shared store answers in time.", ["direction"]
)
STORE_REQUESTS = Counter(
    "passwire_shared_store_requests", "Requests to the shared store.", ["operation", "outcome"]
)
STORE_BACKLOG = Gauge("passwire_shared_store_backlog", "Entries that wait to be shared.")
STORE_DROPPED = Counter("passwire_shared_store_dropped", "Entries that a full backlog let go.")

DASK_UP = Gauge("passwire_dask_up", "Whether the Dask scheduler answers.")
DASK_SLOTS = Gauge("passwire_dask_slots", "Jobs that the nodes can run at once.", ["engine"])
DASK_REFUSED = Gauge("passwire_dask_refused", "A node that gets no jobs.", ["engine", "node"])
DASK_WAITING = Gauge("passwire_dask_waiting", "Jobs that wait to be given to Dask.")
DASK_JOBS = Counter(
    "passwire_dask_jobs", "Jobs by where they ran: node, server, or fallback.", ["place"]
)
