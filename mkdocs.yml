site_name: fastforest
site_description: Exact, fast decision trees and ensembles with scikit-learn's interface
site_dir: build/site
# So that the built pages open from the disk, with no server.
use_directory_urls: false

theme:
  name: readthedocs
  navigation_depth: 2
extra_css: [tables.css]
hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  __pycache__/

nav:
  - Overview: index.md
  - Recipes:
      - Churn: churn.md
      - Pricing: pricing.md
      - Forecasting: forecasting.md
      - A textbook exercise: textbook.md
  - Getting started:
      - installing.md
      - scikit-learn.md
      - lightgbm-and-xgboost.md
  - Learning:
      - tables.md
      - autoforest.md
      - algorithms.md
      - ensembles.md
      - anomalies.md
      - survival.md
  - Understanding:
      - reading-trees.md
      - explaining.md
      - uncertainty.md
  - Running:
      - shipping.md
      - command-line.md
      - scaling-out.md
      - performance.md
  - Reference:
      - limits.md
      - file-format.md
  - API:
      - api/autoforest.md
      - api/trees.md
      - api/forests.md
      - api/boosting.md
      - api/functions.md
  - Developing:
      - architecture.md
      - contributing.md

# With --strict, each of these stops the build.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            # The estimators' docstrings are completed at import, so the source text is not enough.
            force_inspection: true
            docstring_style: numpy
            docstring_section_style: list
            inherited_members: true
            # Fitted attributes end in an underscore, and their class's docstring lists them.
            filters: ["!^_", "!_$", "!^set_.*_request$", "!^get_metadata_routing$"]
            show_root_heading: true
            show_root_full_path: false
            show_bases: false
            show_source: false
