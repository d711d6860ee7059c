"""What every workflow shares: digests, approvals, the audit log, files and errors."""
