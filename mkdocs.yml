site_name: kappafold
strict: true
use_directory_urls: false  # so that the pages open from disk
exclude_docs: "images/*.py\nsite.py"
hooks: [docs/site.py]
extra_css: [site.css]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]

markdown_extensions:
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            show_root_heading: true
            show_source: false
            show_bases: false
            separate_signature: true
            show_signature_annotations: true
            signature_crossrefs: true
            merge_init_into_class: true
            members_order: source
            inherited_members: true
            filters:
              - "!^_"
              # Methods that only kappafold's own modules call.
              - "!^(require|check)_"
              - "!^(assembly|cut|delivered_by|for_paraview|indices|inputs_of|mechanism|mesh|observe|pictured)$"
              - "!^(processed|read_spans|saved|spans|take)$"
            docstring_section_style: list
            docstring_options: { warnings: false }
