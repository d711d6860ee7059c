"""The desk's states and kinds, as a patient reads them."""

ACCESS = {
    "approved_for_session": ("Your agent can read this now", "good"),
    "awaiting_approval": ("Waiting for your decision", "warn"),
    "not_authorized": ("No agent has access", "neutral"),
    "declined": ("You declined access", "neutral"),
    "revoked": ("Access was ended", "neutral"),
    "genome_changed": ("Paused: another genome is selected", "warn"),
}
WORK = {
    "assigned": ("Assigned", "neutral"),
    "working": ("Working", "info"),
    "blocked": ("Held up", "warn"),
    "completed": ("Finished", "good"),
    "reported": ("Reported", "good"),
}
MODALITIES = {
    "phenotype": "Symptom or feature",
    "condition": "Diagnosis",
    "medication": "Medicine",
    "measurement": "Test result",
    "procedure": "Operation or treatment",
    "demographic": "Age or sex",
    "family_history": "Family history",
    "molecular_finding": "Earlier genetic result",
    "exposure": "Exposure",
    "other": "Other",
}
EVIDENCE = {
    "patient_reported": "Patient's own account",
    "personal_genome": "Genome file",
    "reference": "Reference database",
    "literature": "Published papers",
    "trials": "Trial registry",
}
STAGES = {
    "research_observation": "Research observations only",
    "candidate_explanation": "A possible explanation",
    "needs_clinical_confirmation": "Needs clinical confirmation",
}
HYPOTHESES = {"candidate": "Possible", "supported": "Supported", "weakened": "Weakened", "rejected": "Set aside"}
GAPS = {
    "source_unavailable": "Source could not be reached",
    "not_assayed": "Not read by the genome file",
    "nothing_found": "Nothing found",
    "noted_by_agent": "Open question",
}
REFERENCES = {
    "genes": "Where each gene lies",
    "exons": "Which parts of each gene make protein",
    "hpo": "Symptoms and the genes tied to them (HPO)",
    "clinvar": "How variants have been classified (ClinVar)",
    "pgx": "Genes that affect medicines (PharmCAT)",
}
EVENTS = {
    "session": "{agent} started a session",
    "asked": "{agent} asked for your approval",
    "approved": "You approved a request from {agent}",
    "declined": "You declined a request from {agent}",
    "revoked": "Access was ended by {by}",
    "read": "{agent} read the investigation",
    "sent": "The words you approved were sent out for {agent}",
    "deleted": "You deleted an investigation",
    "exported": "You downloaded a copy of your records",
    "passphrase": "A passphrase was set",
    "wrong_passphrase": "Someone gave a wrong passphrase",
}
