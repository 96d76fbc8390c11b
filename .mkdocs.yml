site_name: urchin
docs_dir: docs
site_dir: build/site
theme:
  name: readthedocs
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            show_root_heading: true
            show_source: false
            heading_level: 3
            # A msgspec struct has no __init__ for its Args to be checked against.
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}
markdown_extensions: [pymdownx.superfences]
validation: {anchors: warn, omitted_files: warn}
nav:
  - index.md
  - tutorial.md
  - pretrained.md
  - Models: [modes.md, neurons.md, models.md, mechanisms.md, events.md, flagship.md, architectures.md, timeseries.md]
  - Using: [commands.md, data.md, training.md, runs.md, inference.md, surprisal.md, inspecting.md, export.md, scaling.md, gpu.md]
  - BabyLM: [submission.md, evaluation.md, finetuning.md, multilingual.md]
  - Measurements: [corpus.md, results.md, babylm-results.md, speed.md, limits.md]
  - reference.md
  - contributing.md
  - changelog.md
