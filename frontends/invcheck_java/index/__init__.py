"""What the sources declare: their classes, annotations and configuration. Nothing here runs a method."""
