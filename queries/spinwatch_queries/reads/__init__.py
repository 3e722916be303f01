"""The queries behind the dashboard, one module per subject."""
