# conda env create -f environment.yml && conda activate rieszlib && make test
name: rieszlib
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - make
  - pip
  # The rest comes from the same pins as .venv: conda-forge has no DoubleML, and an older xgboost and torch.
  - pip:
      - --constraint constraints.txt
      - --editable .[dev]
