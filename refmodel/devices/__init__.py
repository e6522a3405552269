"""Finding a device by name, and the built-in devices."""
