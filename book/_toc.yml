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
      - file: chapters/01-identification
      - file: chapters/02-classical
      - file: chapters/03-estimands
      - file: chapters/04-representer
      - file: chapters/05-orthogonal-score
      - file: chapters/06-influence-functions
      - file: chapters/07-cross-fitting
      - file: chapters/08-riesz-loss
      - file: chapters/09-bregman-losses
      - file: chapters/10-dictionaries-and-kernels
      - file: chapters/11-boosting-and-forests
      - file: chapters/12-balancing
      - file: chapters/13-targeting
      - file: chapters/14-riesznet
      - file: chapters/15-structural
      - file: chapters/16-practice
      - file: chapters/17-instruments
      - file: chapters/18-heterogeneity
      - file: chapters/19-differences
      - file: chapters/20-time
      - file: chapters/21-your-own
  - caption: Appendices
    chapters:
      - file: prerequisites
      - file: glossary
      - file: notation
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
      - file: bibliography
