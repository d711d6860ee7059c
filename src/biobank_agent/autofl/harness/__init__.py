"""Code that runs in the job's own interpreter. It may import only the standard library and what NVFlare needs."""
