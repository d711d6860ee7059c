"""The research desk: a patient's agent investigates their genome, and the patient stays in control."""
