"""What `spinwatch up` runs."""
