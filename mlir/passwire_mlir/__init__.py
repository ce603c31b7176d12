"""The MLIR engines."""
