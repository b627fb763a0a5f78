"""Where requests enter the application."""
