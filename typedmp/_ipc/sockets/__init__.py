"""Messages and file descriptors between processes."""
