"""Study scripts: R calls as text, and the Request that they spell. Nothing here is ever evaluated as code."""
