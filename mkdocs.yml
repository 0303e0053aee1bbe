site_name: typedmp
site_description: A typed, fast replacement for PyTorch's data loader
use_directory_urls: false # so that site/index.html also works as a file

theme:
  name: material
  font: false # the pages load nothing from elsewhere
  features: [navigation.sections, navigation.footer, content.code.copy]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: google
            filters: ["!^_"]
            inherited_members: true
            members_order: alphabetical
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_overloads: false
            show_root_toc_entry: false
            show_signature_annotations: true
            show_source: false
            show_symbol_type_heading: true

nav:
  - Start: index.md
  - Reference:
      - Differences from torch: differences.md
      - Collation: collate.md
      - Typing: typing.md
      - Stubs for torch: stubs.md
      - Faults: faults.md
      - Seeds and checkpoints: checkpoints.md
      - Pipes: pipes.md
      - Files: files.md
      - Moving from torchdata: from-torchdata.md
      - Sharing tensors: sharing.md
      - Multiprocessing: multiprocessing.md
      - Devices: devices.md
      - Platforms: platforms.md
      - Collectives: collectives.md
      - Frameworks: frameworks.md
      - typedmp bench: bench.md
      - Performance: performance.md
  - API:
      - typedmp: api/typedmp.md
      - typedmp.pipes: api/pipes.md
      - typedmp.sharing: api/sharing.md
      - typedmp.multiprocessing: api/multiprocessing.md
      - typedmp.distributed: api/distributed.md
      - typedmp.nccl: api/nccl.md
      - typedmp.integrations: api/integrations.md
  - Project:
      - Architecture: architecture.md
      - Contributing: contributing.md
