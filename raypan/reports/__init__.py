"""Every page, plot and terminal table."""
