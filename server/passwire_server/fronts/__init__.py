"""gRPC and HTTP. A front decodes and authenticates, and has no logic of its own."""
