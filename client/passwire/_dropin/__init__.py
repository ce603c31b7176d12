"""The stock PassContext API, with its passes forwarded to a server."""
