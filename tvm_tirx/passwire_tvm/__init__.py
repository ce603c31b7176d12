"""All that imports TVM, for both the tirx and the tvm engine."""
