site_name: urchin
docs_dir: docs
site_dir: build/site
theme:
  name: readthedocs
exclude_docs: fill_reference.py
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
