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
    "hgnc": "Genes' present and earlier names (HGNC)",
    "transcripts": "How each gene is read, to tell what a variant does",
    "exons": "Which parts of each gene make protein",
    "hpo": "Symptoms and the genes tied to them (HPO)",
    "clinvar": "How laboratories have classified variants (ClinVar)",
    "frequencies": "How common each variant is",
    "constraint": "Which genes are sensitive to change (gnomAD)",
    "pgx": "Genes that affect medicines (PharmCAT)",
    "guidance": "Prescribing guidance for those genes (CPIC)",
    "chain": "A chain, which converts data from the other build",
}
EVENTS = {
    "session": "{agent} started a session",
    "opened": "{agent} wrote down a question",
    "board": "{agent} formed its board",
    "facts_suggested": "{agent} suggested facts or corrections",
    "facts_accepted": "You accepted suggested facts",
    "facts_rejected": "You turned down suggested facts",
    "fact_saved": "You added or corrected a fact",
    "fact_withdrawn": "You withdrew a fact",
    "asked": "{agent} asked for your approval",
    "approved": "You approved a request from {agent}",
    "declined": "You declined a request from {agent}",
    "revoked": "Access was ended by {by}",
    "read": "{agent} read the investigation",
    "published": "{agent} published a brief",
    "sent": "The words you approved were sent out for {agent}",
    "genome_imported": "A genome was added and put in use",
    "genome_selected": "Another genome was put in use",
    "genome_deleted": "You deleted a genome",
    "reference_added": "You added reference data",
    "score_added": "You added a risk score",
    "score_deleted": "You deleted a risk score",
    "sources": "You changed which searches may be asked for",
    "deleted": "You deleted an investigation",
    "exported": "You downloaded a copy of your records",
    "passphrase": "A passphrase was set",
    "wrong_passphrase": "Someone gave a wrong passphrase",
}
ORIGINS = {
    "neither": "In neither parent (de novo)",
    "mother": "From the mother",
    "father": "From the father",
    "both": "In both parents",
}
LEAD = (
    "This is a lead, not a diagnosis. A disease is listed because it shares some features or a gene, "
    "and most people do not have the diseases that are listed for them."
)
EVERYTHING_DELETED = (
    "Everything is deleted: your facts, questions, briefs, activity, genomes, risk scores and passphrase. "
    "Only public reference data is left."
)
