site_name: pymc_gapdiag
theme: readthedocs
exclude_docs: "*.py"
nav:
  - Getting started: index.md
  - Reading a verdict: verdicts.md
  - Your own sampler: samplers.md
  - Symmetries: symmetries.md
  - Bambi, nutpie and pymc-extras: bambi.md
  - Pipelines: pipelines.md
  - Comparing, plots and storage: comparing.md
  - The mixture sampler: mixture.md
  - Methods: methods.md
  - Limits: limits.md
  - The result: result.md
  - Glossary: glossary.md
  - API: api.md
  - Benchmarks: benchmarks.md
  - Architecture: architecture.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options:
              warnings: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
