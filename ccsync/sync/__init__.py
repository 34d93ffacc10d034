"""The one operation: match projects, plan, apply, undo."""
