"""The parts of the monitor: feeds turn files and pipes into content, and a RunReader turns content into a Run."""
