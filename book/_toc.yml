format: jb-book
root: index
parts:
  - caption: Start here
    chapters:
      - file: installing
      - file: first-analysis
      - file: report
      - file: manuscript
      - file: from-r
  - caption: Chapters
    numbered: 1
    chapters:
      - file: chapters/01-estimands
      - file: chapters/02-representer
      - file: chapters/03-orthogonal-score
      - file: chapters/04-cross-fitting
      - file: chapters/05-riesz-loss
      - file: chapters/06-bregman-losses
      - file: chapters/07-dictionaries-and-kernels
      - file: chapters/08-boosting-and-forests
      - file: chapters/09-targeting
      - file: chapters/10-riesznet
      - file: chapters/11-structural
      - file: chapters/12-practice
      - file: chapters/13-your-own
  - caption: For teachers
    chapters:
      - file: teaching
  - caption: Studies
    chapters:
      - file: studies/overview
      - file: studies/doubleml
      - file: studies/coverage
      - file: studies/inference
      - file: studies/panels
      - file: studies/survival
      - file: studies/longitudinal
      - file: studies/mediation
      - file: studies/beyond
      - file: studies/speed
      - file: studies/ihdp
      - file: studies/gasoline
      - file: studies/rieszboost
      - file: studies/bregman
      - file: studies/pension
      - file: studies/lalonde
      - file: studies/routes
      - file: studies/estimators
      - file: studies/robustness
      - file: studies/overlap
      - file: studies/learners
      - file: rerunning
  - caption: Reference
    chapters:
      - file: api
      - file: choosing
      - file: heterogeneity
      - file: doses
      - file: instruments
      - file: panels
      - file: populations
      - file: survival
      - file: longitudinal
      - file: mediation
      - file: troubleshooting
      - file: inputs
      - file: related
      - file: notation
      - file: bibliography
