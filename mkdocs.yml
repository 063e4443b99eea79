site_name: clue_ft
strict: true  # a broken link or anchor fails the build
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
exclude_docs: "*.py*"
use_directory_urls: false  # so that site/index.html opens without a server
watch: [clue_ft, examples]

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - pymdownx.snippets:
      check_paths: true
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            members_order: source
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - index.md
  - tutorial.md
  - Guides:
      - extending.md
      - examples.md
      - paper.md
      - methods.md
      - more-data.md
      - own-data.md
      - export.md
      - decoders.md
      - python.md
      - tune.md
      - studies.md
      - reports.md
      - analysis.md
      - leaderboard.md
      - scaling.md
  - Reference:
      - configuration.md
      - keys.md
      - api.md
      - tasks.md
      - benchmarks.md
      - models.md
      - data.md
      - runs.md
  - Measurements:
      - scores.md
      - speed.md
  - Contributing:
      - architecture.md
      - development.md
