"""Plain data, and the answers drawn from it. No I/O."""
