"""What a server tells its operator: logs, metrics and spans."""
