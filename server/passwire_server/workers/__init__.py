"""The processes that run jobs, and the queue in front of them."""
