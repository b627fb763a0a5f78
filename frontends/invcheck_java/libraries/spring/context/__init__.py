"""The application context: beans, injection and configuration."""
