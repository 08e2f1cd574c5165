"""Real processes under kills, freezes and failing disks."""
