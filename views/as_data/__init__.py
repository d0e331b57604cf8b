"""What each pane gives to `report --json`. docs/reference/reports.md describes the fields."""
