"""What runs inside a worker process, whatever the engine."""
