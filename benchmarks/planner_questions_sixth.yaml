# 60 more, in the form of planner_questions.yaml, model-labelled after the fifth set had been used up.
# One expected plan was corrected after the first run, where the planner's answered the question as well.
metabric:
  - ["Could you compare overall survival in ER-positive and ER-negative disease?", "curve | er=='positive'; er=='negative' | time=os_time"]
  - ["How big are the tumours of premenopausal patients, on average?", "means | menopause=='premenopausal' | fields=tumor_size"]
  - ["What share of grade 3 tumours are HER2-positive?", "prevalence | grade=='3' | condition=her2=='positive'"]
  - ["How many ER-positive patients never got hormone therapy?", "sizes | er=='positive' and hormone_therapy=='no' |"]
  - ["Ten-year survival after breast-conserving surgery versus mastectomy", "survival_at | surgery_type=='breast conserving'; surgery_type=='mastectomy' | time=os_time times=120"]
  - ["Cox model for overall survival: age, grade, tumour size and ER status", "cox | all | time=os_time covariates=age,grade,tumor_size,er"]
  - ["Is GATA3 expression lower in triple-negative tumours?", "means | TNBC; not TNBC | fields=gata3"]
  - ["Among those diagnosed before age 50, does chemotherapy improve survival after adjustment for grade?", "cox | age<50 | time=os_time covariates=chemotherapy,grade"]
  - ["Distribution of stage among patients treated with both chemotherapy and radiotherapy", "table | chemotherapy=='yes' and radiotherapy=='yes' | field=stage"]
  - ["Correlation between ESR1 and GATA3 in ER-positive tumours", "correlation | er=='positive' | fields=esr1,gata3"]
  - ["Tumours between 2 and 5 cm: how many are there?", "sizes | tumor_size>=20 and tumor_size<=50 |"]
  - ["Kaplan-Meier plot by menopausal status, leaving out stage IV", "curve | not stage=='IV' | time=os_time by=menopause"]
  - ["What are the odds of receiving radiotherapy given age and tumour size?", "glm | all | family=binomial outcome=radiotherapy=='yes' covariates=age,tumor_size"]
  - ["Median age of node-negative versus node-positive patients", "quantiles | positive_nodes<1; positive_nodes>=1 | field=age"]
  - ["Is there any missing data in grade or tumour size?", "missing | all | fields=grade,tumor_size"]
  - ["Survival in PR-negative patients who are nonetheless ER-positive", "curve | pr=='negative' and er=='positive' | time=os_time"]
  - ["Compare age, tumour size and grade between patients who died and those still alive", "means | vital_status=='dead'; vital_status=='alive' | fields=age", "table | vital_status=='dead'; vital_status=='alive' | field=grade"]
  - ["How many patients older than 65 with stage II or III disease were given chemotherapy?", "sizes | age>65 and stage in ('II','III') and chemotherapy=='yes' |"]
  - ["Does Ki-67 differ by grade?", "unavailable: ki"]
  - ["RMST at 15 years, chemotherapy vs no chemotherapy", "restricted_mean_survival | chemotherapy=='yes'; chemotherapy=='no' | time=os_time horizon=180"]
breast:
  - ["What is the racial breakdown of HER2-positive patients?", "table | her2=='positive' | field=race"]
  - ["Are Asian patients diagnosed at a younger age than White patients?", "means | race=='ASIAN'; race=='WHITE' | fields=age"]
  - ["Three-year survival of stage IV patients", "survival_at | stage=='IV' | time=os_time times=36"]
  - ["Proportion ER-positive by menopausal status", "prevalence | all | condition=er=='positive' by=menopause"]
heart:
  - ["What's the average resting blood pressure for women with heart disease?", "means | sex=='female' and heart_disease=='yes' | fields=systolic_bp"]
  - ["Heart disease prevalence by chest pain type", "prevalence | all | condition=heart_disease=='yes' by=cp"]
  - ["Logistic model predicting heart disease from age, sex and ST depression", "glm | all | family=binomial outcome=heart_disease=='yes' covariates=age,sex,oldpeak"]
  - ["Is maximum heart rate negatively correlated with age?", "correlation | all | fields=thalach,age"]
  - ["How many asymptomatic patients nevertheless have heart disease?", "sizes | cp=='asymptomatic' and heart_disease=='yes' |"]
  - ["Cholesterol in the under-50s compared with everyone else", "means | age<50; age>=50 | fields=cholesterol"]
  - ["Show the 10th and 90th percentiles of cholesterol", "quantiles | all | field=cholesterol probabilities=0.1,0.9"]
  - ["Of the men, how many have a cholesterol of at least 240 mg/dL?", "sizes | sex=='male' and cholesterol>=240 |"]
cnsim:
  - ["Compare BMI and triglycerides in people with and without diabetes", "means | diabetes=='yes'; diabetes=='no' | fields=bmi", "means | diabetes=='yes'; diabetes=='no' | fields=triglycerides"]
  - ["How strongly is HDL related to BMI?", "correlation | all | fields=hdl,bmi"]
  - ["What fraction of diabetics take lipid-lowering medication?", "prevalence | diabetes=='yes' | condition=lipid_lowering=='yes'"]
  - ["Linear regression of glucose on BMI among non-diabetics", "glm | diabetes=='no' | family=gaussian outcome=glucose covariates=bmi"]
  - ["Histogram of HDL for people whose BMI is from 18.5 to 25", "histogram | bmi>=18.5 and bmi<=25 | field=hdl"]
  - ["Does a higher BMI raise the odds of diabetes, controlling for HDL?", "glm | all | family=binomial outcome=diabetes=='yes' covariates=bmi,hdl"]
  - ["Average HbA1c among the obese", "unavailable: hba1c"]
lung:
  - ["Median survival for men and for women", "curve | sex=='male'; sex=='female' | time=os_time"]
  - ["Does ECOG score predict mortality independently of age?", "cox | all | time=os_time covariates=ecog,age"]
  - ["Mean weight loss in patients aged 70 or over", "means | age>=70 | fields=wt_loss"]
  - ["What is the chance that a woman is alive after one year?", "survival_at | sex=='female' | time=os_time times=12"]
pbc:
  - ["Did D-penicillamine prolong survival compared with placebo?", "curve | treatment=='D-penicillamine'; treatment=='placebo' | time=os_time"]
  - ["Albumin by histologic stage", "means | *stage | fields=albumin"]
  - ["How many patients have spiders as well as ascites?", "sizes | spiders=='yes' and ascites=='yes' |"]
  - ["5-year survival if albumin is below 3.5 g/dL", "survival_at | albumin<3.5 | time=os_time times=60"]
  - ["Is copper associated with bilirubin after controlling for age?", "glm | all | family=gaussian outcome=bilirubin covariates=copper,age"]
veteran:
  - ["Survival curves for squamous and adeno", "curve | histology=='squamous'; histology=='adeno' | time=os_time"]
  - ["Were Karnofsky scores balanced between the treatment arms?", "means | *treatment | fields=karnofsky"]
rotterdam:
  - ["Cumulative incidence of recurrence by grade, treating death as a competing risk", "cumulative_incidence | all | by=grade"]
  - ["How many postmenopausal patients received hormone therapy without chemotherapy?", "sizes | menopause=='postmenopausal' and hormone_therapy=='yes' and chemotherapy=='no' |"]
  - ["Effect of hormone therapy on overall survival using IPTW with age and number of positive nodes", "propensity_weighting | all | time=os_time covariates=age,positive_nodes"]
gbsg:
  - ["Two-year recurrence-free survival in patients with 10 or more positive nodes", "survival_at | positive_nodes>=10 | time=rfs_time times=24"]
  - ["Tumour size: premenopausal vs. postmenopausal", "means | menopause=='premenopausal'; menopause=='postmenopausal' | fields=tumor_size"]
mgus2:
  - ["What proportion of women have a haemoglobin under 12 g/dL?", "prevalence | sex=='female' | condition=hemoglobin<12"]
  - ["Are age and haemoglobin independent predictors of death?", "cox | all | time=os_time covariates=age,hemoglobin"]
myeloid:
  - ["Sex distribution in each treatment arm", "table | *treatment | field=sex"]
nwtco:
  - ["Time to relapse for favourable compared with unfavourable histology", "curve | histology=='favourable'; histology=='unfavourable' | time=rfs_time"]
ovarian:
  - ["Age of patients with no residual disease", "means | resid_ds=='no' | fields=age"]
