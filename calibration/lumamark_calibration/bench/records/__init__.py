"""`lumamark bench records`: signed records and the registry."""
