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
  - autorefs: { link_titles: false } # a title would name the private module
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_section_style: list
            docstring_style: google
            extensions: [tools/api_reference.py]
            filters: ["!^_"]
            inherited_members: true
            line_length: 80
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
  - Guides:
      - guides/switch.md
      - guides/types.md
      - guides/slow-loader.md
      - guides/images.md
      - guides/language-model.md
      - guides/handles.md
      - guides/remote-data.md
      - guides/several-gpus.md
      - guides/other-machines.md
      - guides/save-and-resume.md
      - guides/find-a-batch.md
  - The loader:
      - Differences from torch: differences.md
      - Tuning: tuning.md
      - Collation: collate.md
      - Seeds and checkpoints: checkpoints.md
      - Loading on several ranks: ranks.md
      - Faults: faults.md
      - Warnings: warnings.md
      - Worker processes: workers.md
      - One copy of the data: memory.md
      - Devices: devices.md
      - Platforms: platforms.md
      - Frameworks: frameworks.md
      - typedmp bench: bench.md
      - Performance: performance.md
  - Types:
      - Typing: typing.md
      - typedmp infer: infer.md
      - Stubs for torch: stubs.md
  - Pipes:
      - Pipes: pipes.md
      - Mixtures: mixtures.md
      - Files: files.md
      - Moving from torchdata: from-torchdata.md
  - Processes:
      - Sharing tensors: sharing.md
      - Multiprocessing: multiprocessing.md
      - Collectives: collectives.md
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
      - Stored formats: formats.md
      - Contributing: contributing.md
