# New users of two drugs on OMOP sites, as in the Book of OHDSI. It runs on OHDSI's GiBleed data set.
question: Do new users of celecoxib have fewer gastrointestinal bleeds than new users of diclofenac?
define:
  celecoxib: drugs(1118084)
  bleeds: diagnoses(192671)
  index: first_date(drugs(1118084, 1124300))
  drug: factor(ifelse(has(celecoxib, from = index, to = index), "celecoxib", "diclofenac"), levels = c("diclofenac", "celecoxib"))
  first_bleed: first_date(bleeds, from = index + 1, to = index + 365)
  days: pmin(first_bleed, index + 365, observed_to(index), na.rm = TRUE) - index
  bled: "!is.na(first_bleed)"
  age: year(index) - year_of_birth
where: "!is.na(index) & index - observed_from(index) >= 365 & !has(bleeds, to = index - 1)"
analyses:
  events: table(drug, bled)
  main: coxph(Surv(days, bled) ~ drug + sex + age + strata(site))
