site_name: skforest
site_dir: build/site
theme: readthedocs
nav:
  - Start: index.md
  - Streams and drift: streams.md
  - Input: input.md
  - Larger than memory: large.md
  - Derived columns: derived.md
  - Tuning: tuning.md
  - Losses, offsets and ranking: losses.md
  - Survival: survival.md
  - Prediction intervals: intervals.md
  - Watching a fit: callbacks.md
  - Coming from other libraries: migrating.md
  - Importing a model: importing.md
  - Explaining: explaining.md
  - Saving: saving.md
  - The model file: format.md
  - Exporting: exporting.md
  - Dask: dask.md
  - Performance: performance.md
  - Architecture: architecture.md
  - API: api.md
validation:
  anchors: warn
hooks:
  - .ci/mkdocs_hooks.py
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            # The estimators' docstrings are put together at import.
            force_inspection: true
            inherited_members: true
            filters: ["!^_", "!_request$", "!^get_metadata_routing$"]
            show_bases: false
            show_root_heading: true
            show_source: false
            heading_level: 3
