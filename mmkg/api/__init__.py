"""The public calls that join a task to its pages."""
