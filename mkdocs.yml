site_name: mmkg
site_dir: build/site
use_directory_urls: false # So that the site can be read from its folder, without a server.
exclude_docs: api/hooks.py
hooks: [docs/api/hooks.py]
watch: [mmkg, README.md]

nav: # The hook adds a page for each package to the last section.
  - Home: index.md
  - guide.md
  - data.md
  - reference.md
  - experiments.md
  - pykeen.md
  - analogies.md
  - settings.md
  - catalogues.md
  - model.md
  - papers.md
  - composing.md
  - graph.md
  - evidence.md
  - scale.md
  - run-folder.md
  - benchmarks.md
  - API reference: [api/index.md]

validation:
  anchors: warn

theme:
  name: material
  font: false # They would come from another host.
  features: [navigation.indexes]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }

markdown_extensions:
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: google
            # A parameter's type is in the signature, and may be inherited.
            docstring_options: { warn_missing_types: false }
            docstring_section_style: list
            filters: ["!^_"]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            show_symbol_type_heading: true
