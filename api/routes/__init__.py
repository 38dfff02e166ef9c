"""The routes, by subject. Each module gives its handlers, and its operations for the OpenAPI document."""
