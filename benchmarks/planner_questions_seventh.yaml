# 50 more, in the form of planner_questions.yaml, model-labelled after the sixth set had been used up.
# One expected plan was corrected after the first run, where the planner's answered the question as well.
metabric:
  - ["Among HER2-negative patients, compare survival by ER status", "curve | her2=='negative' | time=os_time by=er"]
  - ["What's the mean number of positive lymph nodes in grade 3 disease?", "means | grade=='3' | fields=positive_nodes"]
  - ["How often is radiotherapy used after mastectomy?", "prevalence | surgery_type=='mastectomy' | condition=radiotherapy=='yes'"]
  - ["Count of postmenopausal patients with triple-negative breast cancer", "sizes | menopause=='postmenopausal' and TNBC |"]
  - ["Estimate the hazard ratio for radiotherapy, controlling for age, grade and surgery type", "cox | all | time=os_time covariates=radiotherapy,age,grade,surgery_type"]
  - ["Tabulate grade for HER2-positive and HER2-negative tumours", "table | her2=='positive'; her2=='negative' | field=grade"]
  - ["Is TP53 expression different in TNBC compared with non-TNBC?", "means | TNBC; not TNBC | fields=tp53"]
  - ["Survival at 1, 3 and 5 years for stage III", "survival_at | stage=='III' | time=os_time times=12,36,60"]
  - ["Patients aged 40 or under: how does their tumour size compare with older patients'?", "means | age<=40; age>40 | fields=tumor_size"]
  - ["Does tumour size correlate with the number of positive nodes?", "correlation | all | fields=tumor_size,positive_nodes"]
  - ["Give a table one by chemotherapy with age, grade and ER", "table_one | *chemotherapy | fields=age,grade,er"]
  - ["What proportion of tumours larger than 5 cm were treated with mastectomy?", "prevalence | tumor_size>50 | condition=surgery_type=='mastectomy'"]
  - ["Overall survival by hormone therapy, restricted to ER-positive patients over 60", "curve | er=='positive' and age>60 | time=os_time by=hormone_therapy"]
  - ["Logistic regression for chemotherapy with age and grade as predictors", "glm | all | family=binomial outcome=chemotherapy=='yes' covariates=age,grade"]
  - ["Alcohol intake by ER status", "unavailable: alcohol"]
  - ["How many patients got chemotherapy, radiotherapy and hormone therapy?", "sizes | chemotherapy=='yes' and radiotherapy=='yes' and hormone_therapy=='yes' |"]
  - ["Quartiles of age for those with PR-negative disease", "quantiles | pr=='negative' | field=age"]
breast:
  - ["How many patients are HER2-positive and ER-negative?", "sizes | her2=='positive' and er=='negative' |"]
  - ["Is survival worse for Black patients than for White patients?", "curve | race=='BLACK OR AFRICAN AMERICAN'; race=='WHITE' | time=os_time"]
  - ["Mean age by stage", "means | *stage | fields=age"]
heart:
  - ["Average age of patients with and without exercise-induced angina", "means | exang=='yes'; exang=='no' | fields=age"]
  - ["What percentage of the women have heart disease?", "prevalence | sex=='female' | condition=heart_disease=='yes'"]
  - ["Does cholesterol predict heart disease when age and sex are accounted for?", "glm | all | family=binomial outcome=heart_disease=='yes' covariates=cholesterol,age,sex"]
  - ["Spread of maximum heart rate in men aged 60-69", "histogram | sex=='male' and age>=60 and age<=69 | field=thalach"]
  - ["Is chest pain type related to sex?", "table | *sex | field=cp"]
  - ["How many patients have cholesterol over 300 or blood pressure over 180?", "sizes | cholesterol>300 or systolic_bp>180 |"]
  - ["Median ST depression, heart disease versus none", "quantiles | heart_disease=='yes'; heart_disease=='no' | field=oldpeak"]
cnsim:
  - ["Are triglycerides higher in obese than in non-obese participants?", "means | bmi>=30; bmi<30 | fields=triglycerides"]
  - ["Number of people on lipid-lowering drugs who have diabetes", "sizes | lipid_lowering=='yes' and diabetes=='yes' |"]
  - ["Correlation matrix of BMI, HDL and glucose", "correlation | all | fields=bmi,hdl,glucose"]
  - ["How does HDL vary with BMI, adjusting for triglycerides?", "glm | all | family=gaussian outcome=hdl covariates=bmi,triglycerides"]
  - ["Prevalence of diabetes when glucose is above 7 mmol/L", "prevalence | glucose>7 | condition=diabetes=='yes'"]
  - ["How much of the BMI data is missing?", "missing | all | fields=bmi"]
lung:
  - ["Kaplan-Meier estimate for patients younger than 60", "curve | age<60 | time=os_time"]
  - ["Hazard ratios for sex and ECOG", "cox | all | time=os_time covariates=sex,ecog"]
  - ["Do men lose more weight than women?", "means | sex=='male'; sex=='female' | fields=wt_loss"]
  - ["Survival at eighteen months by sex", "survival_at | all | time=os_time by=sex times=18"]
pbc:
  - ["What proportion of the placebo group has hepatomegaly?", "prevalence | treatment=='placebo' | condition=hepatomegaly=='yes'"]
  - ["Median bilirubin by sex", "quantiles | *sex | field=bilirubin"]
  - ["Proportional hazards model with bilirubin, albumin and prothrombin time", "cox | all | time=os_time covariates=bilirubin,albumin,prothrombin_time"]
  - ["Do patients with ascites die sooner?", "curve | ascites=='yes'; ascites=='no' | time=os_time"]
veteran:
  - ["How many patients have a Karnofsky score below 50?", "sizes | karnofsky<50 |"]
  - ["Compare survival on standard and experimental treatment in squamous tumours", "curve | histology=='squamous' and treatment=='standard'; histology=='squamous' and treatment=='experimental' | time=os_time"]
rotterdam:
  - ["Recurrence-free survival at 5 years with versus without chemotherapy", "survival_at | chemotherapy=='yes'; chemotherapy=='no' | time=rfs_time times=60"]
  - ["What percentage of patients relapsed?", "prevalence | all | condition=relapse=='event'"]
gbsg:
  - ["Is age a prognostic factor for recurrence-free survival?", "cox | all | time=rfs_time covariates=age"]
mgus2:
  - ["Mean and standard deviation of haemoglobin and creatinine", "means | all | fields=hemoglobin", "means | all | fields=creatinine"]
  - ["Progression-free survival in patients over 70", "curve | age>70 | time=pfs_time"]
myeloid:
  - ["Log-rank test of survival by sex", "log_rank | all | time=os_time by=sex"]
nwtco:
  - ["Relapse-free survival by stage in children with favourable histology", "curve | age<18 and histology=='favourable' | time=rfs_time by=stage"]
