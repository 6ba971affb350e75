# Each target sets up what it needs. In the conda environment of environment.yml, that one is used instead.
PYTHON ?= python3
PROFILE ?= quick

ifeq ($(notdir $(CONDA_PREFIX)),rieszlib)
RUN := python -m
REPORT_RUN := $(RUN)
else
RUN := .venv/bin/python -m
INSTALLED := .venv/.installed
# A report needs only the library, so without .venv it gets a small environment of its own.
REPORT_VENV := $(if $(wildcard $(INSTALLED)),.venv,build/report)
REPORT_INSTALLED := $(REPORT_VENV)/.installed
REPORT_RUN := $(REPORT_VENV)/bin/python -m
endif

export JUPYTER_PREFER_ENV_PATH := 1
STUDIES := $(RUN) analyses $(if $(STUDY),--study $(STUDY)) $(if $(SCHEDULER),--scheduler $(SCHEDULER))

# The report's parameters reach it through the environment, unexpanded, so that neither make nor a shell reads them as code.
ifneq ($(filter report,$(MAKECMDGOALS)),)
TYPED := $(filter-out PYTHON,$(foreach name,$(.VARIABLES),$(if $(filter command,$(origin $(name))),$(name))))
$(foreach name,$(TYPED),$(eval export RIESZLIB_REPORT_$(name) := $$(value $(name)))$(eval unexport $(name)))
MAKEOVERRIDES :=
endif

define NEW_VENV
@$(PYTHON) -c 'import sys; sys.version_info >= (3, 14) or sys.exit("Python 3.14 or later is needed. Name it with PYTHON=.")'
$(PYTHON) -m venv --clear $(@D)
endef

.PHONY: help install test book course report replicate refresh clean
.DELETE_ON_ERROR:

help: ## list the targets
	@sed -n 's/^\([a-z]*\):.*## /\1: /p' Makefile

install: $(INSTALLED) ## set up .venv from the pinned versions

# Triton takes 1 GB, and serves only torch.compile.
.venv/.installed: pyproject.toml constraints.txt
	$(NEW_VENV)
	$(RUN) pip install --quiet --constraint constraints.txt --editable ".[dev]"
	$(RUN) pip uninstall --quiet --yes triton
	touch $@

build/report/.installed: pyproject.toml constraints.txt
	$(NEW_VENV)
	$(REPORT_RUN) pip install --quiet --constraint constraints.txt --editable .
	touch $@

test: $(INSTALLED) ## lint, types, imports and tests
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN:-m=-c) 'from importlinter.cli import lint_imports_command; lint_imports_command()' --no-cache --no-logo
	OMP_NUM_THREADS=1 $(RUN) pytest --numprocesses 2 --dist worksteal

book: $(INSTALLED) build/book/library ## execute the chapters and studies, and write book/_build/html
	$(RUN) analyses book
	TQDM_DISABLE=1 $(RUN:-m=-c) 'from jupyter_book.cli.main import main; main()' build book -W -n --keep-going --quiet
	@echo "Open book/_build/html/index.html"

# Only changed pages are executed again, unless the library has changed.
build/book/library: $(INSTALLED) $(shell find rieszlib -name '*.py') $(wildcard rieszlib/*.mplstyle rieszlib/report/*.jinja book/_*.yml)
	rm -rf book/_build
	mkdir -p $(@D) && touch $@

course: $(INSTALLED) ## write students' and teachers' notebooks to build/course
	$(RUN) analyses.course

report: $(REPORT_INSTALLED) ## an HTML report on your own file: DATA= OUTCOME= TREATMENT= COVARIATES="x1 x2" [OUT=]
	@$(REPORT_RUN) analyses.make_report

replicate: $(INSTALLED) ## rerun the studies beside the stored rows; takes STUDY=, PROFILE=full and SCHEDULER=
	$(STUDIES) replicate --profile $(PROFILE)

refresh: $(INSTALLED) ## replace the stored rows of every study, or of STUDY=
	$(STUDIES) refresh

clean: ## remove what was built, but not .venv
	rm -rf build book/_build book/studies
