format: jb-book
root: index
parts:
  - caption: Start here
    chapters:
      - file: first-analysis
      - file: riesz-loss
  - caption: Guide
    chapters:
      - file: estimands
      - file: learners
      - file: results
      - file: routes
  - caption: Studies
    chapters:
      - file: studies/doubleml
      - file: studies/coverage
      - file: studies/inference
      - file: studies/learners
      - file: studies/routes
      - file: studies/ihdp
      - file: rerunning
  - caption: Reference
    chapters:
      - file: inputs
      - file: api
      - file: bibliography
