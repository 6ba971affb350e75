title: rieszlib
author: The rieszlib developers
copyright: "2027"
only_build_toc_files: true
bibtex_bibfiles: [references.bib]

execute:
  execute_notebooks: force
  exclude_patterns: ["studies/*"]  # papermill has run these already
  timeout: 600
  stderr_output: error

parse:
  myst_enable_extensions: [amsmath, colon_fence, deflist, dollarmath]

sphinx:
  config:
    # Named in full, to leave out sphinx_thebe, whose script fails in the browser.
    extensions:
      - analyses.downloads
      - jupyter_book
      - myst_nb
      - sphinx-mathjax-offline
      - sphinx.ext.autodoc
      - sphinx.ext.napoleon
      - sphinx.ext.viewcode
      - sphinx_book_theme
      - sphinx_comments
      - sphinx_copybutton
      - sphinx_design
      - sphinx_exercise
      - sphinx_external_toc
      - sphinx_togglebutton
      - sphinxcontrib.bibtex
    html_context: {default_mode: light}
    nb_execution_raise_on_error: true
    nb_execution_show_tb: true
    nb_merge_streams: true
    nb_code_prompt_show: Show the code
    nb_code_prompt_hide: Hide the code
    numfig: true
    html_show_search_summary: false  # it would show raw TeX
    bibtex_reference_style: author_year
    default_role: py:obj
    add_module_names: false
    autodoc_typehints: description
    autodoc_typehints_description_target: documented_params
    autodoc_typehints_format: short
    python_use_unqualified_type_names: true
    nitpick_ignore_regex:  # return types from other packages
      - ["py:.*", "(pandas|numpy|matplotlib|pathlib|typing|collections)\\..*|float|str|bool|tuple|list|Figure|Array"]
    autodoc_member_order: bysource
    autodoc_default_options:
      exclude-members: set_fit_request, set_score_request
    napoleon_use_param: false
    napoleon_use_ivar: true
    html_theme_options:
      navbar_persistent: []
      use_download_button: true
