"""What a methods paragraph may cite, keyed by the words that cite it."""

from typing import NamedTuple


class Reference(NamedTuple):
    work: str
    venue: str
    pages: str = ""


REFERENCES = {
    "Bell and McCaffrey 2002": Reference(
        "Bell, R. M. and McCaffrey, D. F. (2002). Bias reduction in standard errors for linear regression with "
        "multi-stage samples.",
        "Survey Methodology",
        "28, 169–181",
    ),
    "Callaway and Sant'Anna 2021": Reference(
        "Callaway, B. and Sant'Anna, P. H. C. (2021). Difference-in-differences with multiple time periods.",
        "Journal of Econometrics",
        "225, 200–230",
    ),
    "Cameron, Gelbach and Miller 2011": Reference(
        "Cameron, A. C., Gelbach, J. B. and Miller, D. L. (2011). Robust inference with multiway clustering.",
        "Journal of Business & Economic Statistics",
        "29, 238–249",
    ),
    "Chernozhukov et al. 2018": Reference(
        "Chernozhukov, V., Chetverikov, D., Demirer, M., Duflo, E., Hansen, C., Newey, W. and Robins, J. (2018). "
        "Double/debiased machine learning for treatment and structural parameters.",
        "The Econometrics Journal",
        "21, C1–C68",
    ),
    "Chernozhukov, Cinelli et al. 2022": Reference(
        "Chernozhukov, V., Cinelli, C., Newey, W., Sharma, A. and Syrgkanis, V. (2022). Long story short: omitted "
        "variable bias in causal machine learning.",
        "NBER Working Paper",
        "30302",
    ),
    "Chernozhukov, Newey and Singh 2022": Reference(
        "Chernozhukov, V., Newey, W. and Singh, R. (2022). Automatic debiased machine learning of causal and "
        "structural effects.",
        "Econometrica",
        "90, 967–1027",
    ),
    "Díaz et al. 2021": Reference(
        "Díaz, I., Hejazi, N. S., Rudolph, K. E. and van der Laan, M. J. (2021). Nonparametric efficient causal "
        "mediation with intermediate confounders.",
        "Biometrika",
        "108, 627–641",
    ),
    "Díaz et al. 2023": Reference(
        "Díaz, I., Williams, N., Hoffman, K. L. and Schenck, E. J. (2023). Nonparametric causal effects based on "
        "longitudinal modified treatment policies.",
        "Journal of the American Statistical Association",
        "118, 846–857",
    ),
    "Farrell, Liang and Misra 2021": Reference(
        "Farrell, M. H., Liang, T. and Misra, S. (2021). Deep learning for individual heterogeneity: an automatic "
        "inference framework.",
        "arXiv",
        "2010.14694",
    ),
    "Fieller 1954": Reference(
        "Fieller, E. C. (1954). Some problems in interval estimation.",
        "Journal of the Royal Statistical Society, Series B",
        "16, 175–185",
    ),
    "Hanley and Miettinen 2009": Reference(
        "Hanley, J. A. and Miettinen, O. S. (2009). Fitting smooth-in-time prognostic risk functions via logistic "
        "regression.",
        "The International Journal of Biostatistics",
        "5, article 3",
    ),
    "Hirshberg and Wager 2021": Reference(
        "Hirshberg, D. A. and Wager, S. (2021). Augmented minimax linear estimation.",
        "The Annals of Statistics",
        "49, 3206–3227",
    ),
    "Kennedy et al. 2017": Reference(
        "Kennedy, E. H., Ma, Z., McHugh, M. D. and Small, D. S. (2017). Non-parametric methods for doubly robust "
        "estimation of continuous treatment effects.",
        "Journal of the Royal Statistical Society, Series B",
        "79, 1229–1245",
    ),
    "Newcombe 1998": Reference(
        "Newcombe, R. G. (1998). Interval estimation for the difference between independent proportions: comparison "
        "of eleven methods.",
        "Statistics in Medicine",
        "17, 873–890",
    ),
    "Robins and Rotnitzky 1992": Reference(
        "Robins, J. M. and Rotnitzky, A. (1992). Recovery of information and adjustment for dependent censoring using "
        "surrogate markers.",
        "AIDS Epidemiology: Methodological Issues",
        "297–331",
    ),
    "Robinson 1988": Reference(
        "Robinson, P. M. (1988). Root-N-consistent semiparametric regression.", "Econometrica", "56, 931–954"
    ),
    "Tchetgen Tchetgen and Shpitser 2012": Reference(
        "Tchetgen Tchetgen, E. J. and Shpitser, I. (2012). Semiparametric theory for causal mediation analysis: "
        "efficiency bounds, multiple robustness and sensitivity analysis.",
        "The Annals of Statistics",
        "40, 1816–1845",
    ),
    "van der Laan and Rubin 2006": Reference(
        "van der Laan, M. J. and Rubin, D. (2006). Targeted maximum likelihood learning.",
        "The International Journal of Biostatistics",
        "2, article 11",
    ),
    "VanderWeele and Ding 2017": Reference(
        "VanderWeele, T. J. and Ding, P. (2017). Sensitivity analysis in observational research: introducing the "
        "E-value.",
        "Annals of Internal Medicine",
        "167, 268–274",
    ),
}


def cited_in(text: str) -> list[Reference]:
    cited = [reference for citation, reference in REFERENCES.items() if citation in text]
    return sorted(cited, key=lambda reference: reference.work.casefold())
