"""Plain JDBC: connections, statements and result sets."""
