# 50 more model-labelled questions, in the form of planner_questions.yaml, written after the third set had been used up.
metabric:
  - ["Is overall survival in HER2-positive patients better with chemotherapy?", "curve | her2=='positive' and chemotherapy=='yes'; her2=='positive' and chemotherapy=='no' | time=os_time"]
  - ["What are the mean and median tumour size in lobular carcinomas?", "means | histology=='Lobular' | fields=tumor_size", "quantiles | histology=='Lobular' | field=tumor_size"]
  - ["How does the grade distribution of TNBC compare to that of other tumours?", "table | TNBC; not TNBC | field=grade"]
  - ["Number of ER-positive, PR-negative cases", "sizes | er=='positive' and pr=='negative' |"]
  - ["After adjusting for age and stage, is mastectomy associated with higher mortality?", "cox | all | time=os_time covariates=surgery_type,age,stage"]
  - ["Compare MLPH and FOXA1 levels across ER status", "means | *er | fields=mlph", "means | *er | fields=foxa1"]
  - ["Of patients aged 70 and above, what proportion received radiotherapy?", "prevalence | age>=70 | condition=radiotherapy=='yes'"]
  - ["Survival curves for stage I, II and III", "curve | stage=='I'; stage=='II'; stage=='III' | time=os_time"]
  - ["Are node-positive tumours bigger?", "means | positive_nodes>=1; positive_nodes<1 | fields=tumor_size"]
  - ["Distant metastasis-free survival by HER2", "unavailable: metastasis"]
  - ["Can tumour size be explained by age and grade?", "glm | all | family=gaussian outcome=tumor_size covariates=age,grade"]
  - ["Report missing values for tumour size and stage in TNBC and non-TNBC", "missing | TNBC; not TNBC | fields=tumor_size,stage"]
  - ["What is the 20-year survival probability of premenopausal women?", "survival_at | menopause=='premenopausal' | time=os_time times=240"]
  - ["Compare hormone therapy rates between ER+ and ER- patients", "prevalence | er=='positive'; er=='negative' | condition=hormone_therapy=='yes'"]
breast:
  - ["How many men are in the data?", "sizes | sex=='male' |"]
  - ["Does PR status add prognostic information beyond ER status?", "cox | all | time=os_time covariates=pr,er"]
  - ["Age histogram for HER2+ vs HER2-", "histogram | her2=='positive'; her2=='negative' | field=age"]
  - ["Ethnicity of patients with triple-negative disease", "table | TNBC | field=ethnicity"]
  - ["Five-year relapse-free survival by grade", "survival_at | all | time=rfs_time by=grade times=60"]
heart:
  - ["Do men have more ST depression than women?", "means | sex=='male'; sex=='female' | fields=oldpeak"]
  - ["What percent of patients with cholesterol below 200 have heart disease?", "prevalence | cholesterol<200 | condition=heart_disease=='yes'"]
  - ["Compare resting blood pressure across chest pain types", "means | *cp | fields=systolic_bp"]
  - ["Is sex a risk factor for heart disease?", "glm | all | family=binomial outcome=heart_disease=='yes' covariates=sex"]
  - ["Typical cholesterol of a woman over 60", "means | sex=='female' and age>60 | fields=cholesterol"]
  - ["How many patients have both exercise-induced angina and heart disease?", "sizes | exang=='yes' and heart_disease=='yes' |"]
  - ["Mortality by cholesterol", "unavailable: survival"]
cnsim:
  - ["Is low HDL (below 1 mmol/L) more common in diabetics?", "prevalence | diabetes=='yes'; diabetes=='no' | condition=hdl<1"]
  - ["Glucose distribution among people with BMI of 35 or more", "histogram | bmi>=35 | field=glucose"]
  - ["Odds of diabetes as a function of BMI and glucose", "glm | all | family=binomial outcome=diabetes=='yes' covariates=bmi,glucose"]
  - ["Average triglycerides in those not taking lipid-lowering drugs", "means | lipid_lowering=='no' | fields=triglycerides"]
  - ["Are glucose and triglycerides correlated in obese people?", "correlation | bmi>=30 | fields=glucose,triglycerides"]
  - ["How many have had a stroke?", "sizes | stroke=='yes' |"]
lung:
  - ["Is sex associated with survival among patients under 65?", "cox | age<65 | time=os_time covariates=sex"]
  - ["Summary statistics for age and Karnofsky score", "means | all | fields=age", "means | all | fields=karnofsky"]
  - ["Restricted mean survival time up to 1 year for men and women", "restricted_mean_survival | sex=='male'; sex=='female' | time=os_time horizon=12"]
pbc:
  - ["Compare copper levels in the placebo and D-penicillamine groups", "means | treatment=='placebo'; treatment=='D-penicillamine' | fields=copper"]
  - ["Survival of patients whose bilirubin exceeds 3 mg/dL compared with the rest", "curve | bilirubin>3; bilirubin<=3 | time=os_time"]
  - ["Is ascites more frequent at later stages?", "prevalence | all | condition=ascites=='yes' by=stage"]
  - ["Effect of albumin on survival in women", "cox | sex=='female' | time=os_time covariates=albumin"]
veteran:
  - ["Does cell type influence survival when controlling for Karnofsky score?", "cox | all | time=os_time covariates=histology,karnofsky"]
  - ["How many patients received the experimental treatment?", "sizes | treatment=='experimental' |"]
rotterdam:
  - ["Compare overall and recurrence-free survival by chemotherapy", "curve | all | time=os_time by=chemotherapy", "curve | all | time=rfs_time by=chemotherapy"]
  - ["Mean age of the patients whose cancer recurred", "means | relapse=='event' | fields=age"]
  - ["Are chemotherapy patients younger?", "means | chemotherapy=='yes'; chemotherapy=='no' | fields=age"]
gbsg:
  - ["Hazard ratio of hormonal therapy for relapse, adjusted for grade and tumour size", "cox | all | time=rfs_time covariates=hormone_therapy,grade,tumor_size"]
  - ["What share of tumours are over 30 mm?", "prevalence | all | condition=tumor_size>30"]
mgus2:
  - ["Does mspike predict progression?", "cox | all | time=pfs_time covariates=mspike"]
  - ["Median creatinine for men older than 75", "quantiles | sex=='male' and age>75 | field=creatinine"]
myeloid:
  - ["Did arm A do better than arm B in overall survival?", "curve | treatment=='A'; treatment=='B' | time=os_time"]
nwtco:
  - ["Stage by histology", "table | *histology | field=stage"]
