"""Files on a disk or in an object store, and which of them raypan may replace."""
