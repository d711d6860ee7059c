# 50 more model-labelled questions, in the form of planner_questions.yaml, written after the second set had been used up.
metabric:
  - ["Does the number of positive lymph nodes differ by ER status?", "means | *er | fields=positive_nodes"]
  - ["For patients who underwent mastectomy, show survival by radiotherapy", "curve | surgery_type=='mastectomy' | time=os_time by=radiotherapy"]
  - ["Are HER2-positive tumours of higher grade than HER2-negative ones?", "table | her2=='positive'; her2=='negative' | field=grade"]
  - ["What percentage of postmenopausal patients were given endocrine therapy?", "prevalence | menopause=='postmenopausal' | condition=hormone_therapy=='yes'"]
  - ["Run a Cox proportional hazards regression for overall survival including age, tumour size, grade and ER status", "cox | all | time=os_time covariates=age,tumor_size,grade,er"]
  - ["How many TNBC patients are younger than 35?", "sizes | TNBC and age<35 |"]
  - ["Summarize PIK3CA expression by grade in ER-positive tumors", "means | er=='positive' and grade=='1'; er=='positive' and grade=='2'; er=='positive' and grade=='3' | fields=pik3ca"]
  - ["Is there a survival difference between left- and right-sided tumours?", "curve | laterality=='left'; laterality=='right' | time=os_time"]
  - ["Compare age at diagnosis in patients with stage I disease against stage III", "means | stage=='I'; stage=='III' | fields=age"]
  - ["Estimate 15-year survival in patients who had neither chemotherapy nor hormone therapy", "survival_at | chemotherapy=='no' and hormone_therapy=='no' | time=os_time times=180"]
  - ["Does smoking affect survival in TNBC?", "unavailable: smoking"]
  - ["What is the interquartile range of tumour size among grade 1 cancers?", "quantiles | grade=='1' | field=tumor_size"]
  - ["How strongly are ESR1 and GATA3 correlated in non-TNBC?", "correlation | not TNBC | fields=esr1,gata3"]
  - ["Chemotherapy use by menopausal status", "table | *menopause | field=chemotherapy"]
breast:
  - ["Do Asian patients present at a younger age than White patients?", "means | race=='ASIAN'; race=='WHITE' | fields=age"]
  - ["Overall survival of stage IV patients", "curve | stage=='IV' | time=os_time"]
  - ["Effect of HER2 positivity on overall survival, adjusted for stage", "cox | all | time=os_time covariates=her2,stage"]
  - ["What proportion of breast cancers are triple negative?", "prevalence | all | condition=(er=='negative')and(pr=='negative')and(her2=='negative')"]
  - ["Compare relapse-free survival with and without radiotherapy in ER-negative patients", "curve | er=='negative' and radiotherapy=='yes'; er=='negative' and radiotherapy=='no' | time=rfs_time"]
heart:
  - ["Are patients with heart disease older than those without?", "means | heart_disease=='yes'; heart_disease=='no' | fields=age"]
  - ["Show the distribution of cholesterol for women", "histogram | sex=='female' | field=cholesterol"]
  - ["Is maximum heart rate associated with heart disease after accounting for age and sex?", "glm | all | family=binomial outcome=heart_disease=='yes' covariates=thalach,age,sex"]
  - ["Among men aged 45-65, how common is exercise-induced angina?", "prevalence | sex=='male' and age>=45 and age<=65 | condition=exang=='yes'"]
  - ["Count of patients with non-anginal pain and no heart disease", "sizes | cp=='non-anginal pain' and heart_disease=='no' |"]
  - ["Does systolic blood pressure rise with age?", "glm | all | family=gaussian outcome=systolic_bp covariates=age"]
  - ["Table 1 by heart disease status", "table_one | *heart_disease |"]
cnsim:
  - ["Do people with diabetes have a higher BMI on average?", "means | diabetes=='yes'; diabetes=='no' | fields=bmi"]
  - ["Prevalence of obesity", "prevalence | all | condition=bmi>=30"]
  - ["Which of BMI, HDL and triglycerides are associated with diabetes?", "glm | all | family=binomial outcome=diabetes=='yes' covariates=bmi,hdl,triglycerides"]
  - ["Median glucose among overweight non-diabetics", "quantiles | bmi>=25 and bmi<30 and diabetes=='no' | field=glucose"]
  - ["How many participants have total cholesterol of at least 7 mmol/L?", "sizes | cholesterol>=7 |"]
  - ["LDL by diabetes status", "unavailable: ldl"]
lung:
  - ["Compare survival in patients with ECOG 0 versus ECOG 1 or 2", "curve | ecog==0; ecog in (1,2) | time=os_time"]
  - ["Does weight loss predict survival, adjusting for sex?", "cox | all | time=os_time covariates=wt_loss,sex"]
  - ["How many men died?", "sizes | sex=='male' and vital_status=='dead' |"]
pbc:
  - ["Mean serum bilirubin and albumin in stage 4", "means | stage=='IV' | fields=bilirubin", "means | stage=='IV' | fields=albumin"]
  - ["Is D-penicillamine better than placebo for survival?", "curve | treatment=='D-penicillamine'; treatment=='placebo' | time=os_time"]
  - ["Five-year survival of women with ascites", "survival_at | sex=='female' and ascites=='yes' | time=os_time times=60"]
  - ["Correlate alkaline phosphatase with AST", "correlation | all | fields=alp,ast"]
veteran:
  - ["Median survival for standard vs experimental treatment", "curve | treatment=='standard'; treatment=='experimental' | time=os_time"]
  - ["Age of small cell patients", "means | histology=='smallcell' | fields=age"]
rotterdam:
  - ["Is grade prognostic for recurrence-free survival?", "cox | all | time=rfs_time covariates=grade"]
  - ["Percentage of premenopausal patients treated with chemotherapy", "prevalence | menopause=='premenopausal' | condition=chemotherapy=='yes'"]
  - ["Weight by inverse probability of hormone therapy to estimate its effect on overall survival, balancing age and grade", "propensity_weighting | all | time=os_time covariates=age,grade"]
gbsg:
  - ["RFS in patients with more than 3 positive nodes versus 1 to 3", "curve | positive_nodes>3; positive_nodes>=1 and positive_nodes<=3 | time=rfs_time"]
  - ["Average tumour size by menopause", "means | *menopause | fields=tumor_size"]
mgus2:
  - ["Is hemoglobin lower in women?", "means | sex=='female'; sex=='male' | fields=hemoglobin"]
  - ["Cumulative incidence of progression by sex", "cumulative_incidence | all | by=sex"]
nwtco:
  - ["Compare relapse-free survival for favourable and unfavourable histology", "curve | histology=='favourable'; histology=='unfavourable' | time=rfs_time"]
ovarian:
  - ["Do patients over 60 have poorer survival than younger patients?", "curve | age>60; age<=60 | time=os_time"]
