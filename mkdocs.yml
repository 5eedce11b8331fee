site_name: topawr
theme: readthedocs
hooks: [docs/tools/home.py]
exclude_docs: tools/
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - Home: README.md
  - Guides: [laptop.md, gpu.md, failing.md, other-trainer.md, compare-rewards.md]
  - Topics:
      - method.md
      - datasets.md
      - review.md
      - rewards.md
      - models.md
      - train.md
      - hardware.md
      - eval.md
      - simulator.md
      - troubleshooting.md
  - Look-up: [reference.md, rules.md, formats.md, benchmarks.md, CHANGELOG.md]
  - Development:
      - architecture.md
      - CONTRIBUTING.md
