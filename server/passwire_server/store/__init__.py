"""What the server keeps: blobs and cache entries, by tenant."""
