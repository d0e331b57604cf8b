"""What a Run means: the verdict, known causes, advice, fixes and diffs. No I/O."""
