"""Every setting once, with its type, default, help and checks. Only the standard library."""
