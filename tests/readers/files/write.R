# Writes the simulated fixtures in the formats that Python cannot write. Run it in this folder.
library(haven)

scores <- data.frame(
  id = c("007", "7", NA),
  long = bit64::as.integer64(c("9007199254740993", "9007199254740992", NA)),
  count = c(9L, NA, 3L),
  passed = c(TRUE, NA, FALSE),
  level = factor(c("high", NA, "low"), c("low", "mid", "high"), ordered = TRUE),
  day = as.Date(c("2024-03-01", NA, "2024-03-03")),
  row.names = c("Müller", "김", "c")
)
scores$answer <- labelled_spss(c(1, 9, 97), c(yes = 1, no = 2, omitted = 9),
                               na_values = 9, na_range = c(96, 99), label = "Likes maths")
attr(scores$count, "label") <- "Books at home"
saveRDS(scores, "scores.rds")
other <- tibble::tibble(x = 1:3, z = c(NA, NA, NA), w = c("a", "b", "c"))
note <- "not a table"
save(scores, other, note, file = "two.RData")

lettered <- data.frame(id = c("007", "7", ""), score = c(9, tagged_na("A"), 99))
attr(lettered$score, "label") <- "Score"
suppressWarnings(write_sas(lettered, "letters.sas7bdat"))

# A student file with IEA's names, declared as haven declares SPSS's missing codes.
students <- data.frame(IDCNTRY = 1, IDSCHOOL = c(1, 1, 2, 2), IDSTUD = 1:4, TOTWGT = c(1, 1, 3, 3),
                       JKZONE = 1, JKREP = c(0, 0, 1, 1))
for (value in 1:5) students[[paste0("ASMMAT0", value)]] <- c(400, 500, 600, 700)
students$ASBG04 <- labelled_spss(c(1, 2, 3, 9), c(few = 1, some = 2, many = 3, omitted = 9),
                                 na_values = 9, label = "Books")
save(students, file = "asgsimm8.rdata")
students$ASBG04 <- structure(c(1, 2, 3, tagged_na("A")), label = "Books")
suppressWarnings(write_sas(students, "asgsimm7.sas7bdat"))

# Tables inside a list, a matrix, row names that are IDs, and RALSA's declarations.
marks <- data.frame(score = c(1.5, NA, 3), row.names = c(101L, 205L, 307L))
answers <- matrix(c(1L, 0L, NA, 1L, 1L, 0L), 3, dimnames = list(c("a", "b", "c"), c("q1", "q2")))
survey <- data.frame(CNT = factor(c("KOR", "TUR", "KOR")), books = c(1, 9, 2),
                     sex = factor(c("Girl", "Omitted", "Boy"), c("Girl", "Boy", "Omitted")))
attributes(survey$books) <- list(missings = c(Omitted = 9), variable.label = "Books")
attr(survey$sex, "missings") <- "Omitted"
saveRDS(list(marks = marks, more = list(answers = answers, survey = survey)), "list.rds")
saveRDS(unname(answers), "matrix.rds")
