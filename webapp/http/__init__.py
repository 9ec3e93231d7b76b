"""What all routes share: access control, the request object, query parameters and error responses."""
