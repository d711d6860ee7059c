# This site's rules. Nothing can be studied until a researcher and some columns are listed.
schema_version: 1

# Each researcher's name and public key, which `biobank-agent key` prints for them.
trusted_researchers:
  # Their Name: "their key"

# A column that is not listed looks as if it did not exist. Remove the # from those that may be studied.
exposed_columns:
{% for column in columns %}
  # - {{ column }}
{% endfor %}

min_cell_count: 5          # no pooled count below this is released
min_sites: 3               # with two, each site can subtract itself and see the other's totals
results: protected         # "exact" only if every listed researcher may see the rows
exact_results_for: []      # the names of those who may
steward_approval: true     # each study waits for `biobank-agent site approve`
require_purpose: true      # a contract must state its purpose and an ethics reference
studies_per_researcher: 50
allowed_models: []         # models that may see this site's profile, such as "codex" or "openai:*"
opted_out: []              # ids of patients who are left out of everything, each in quotes
noise: optional            # "required" releases only differentially private results
epsilon_budget: 10         # for all noised analyses together
share_site_estimates: false
allow_training: false      # true lets approved training code see the rows, and model weights leave
