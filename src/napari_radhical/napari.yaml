name: napari-radhical
display_name: RADHicaL
categories: [Segmentation, Measurement]
contributions:
  commands:
    - id: napari-radhical.read
      title: Open a slide, a result, a case or annotations
      python_name: napari_radhical.plugin.io.reader:get_reader
    - id: napari-radhical.write_geojson
      title: Write cells for QuPath
      python_name: napari_radhical.plugin.io.writer:write_layer
    - id: napari-radhical.write_labels
      title: Write a label pyramid
      python_name: napari_radhical.plugin.io.writer:write_layer
    - id: napari-radhical.write_csv
      title: Write cells as CSV
      python_name: napari_radhical.plugin.io.writer:write_layer
    - id: napari-radhical.write_parquet
      title: Write cells as Parquet
      python_name: napari_radhical.plugin.io.writer:write_layer
    - id: napari-radhical.sample_he
      title: Synthetic H&E slide
      python_name: napari_radhical.plugin.io.samples:synthetic_he
    - id: napari-radhical.sample_case
      title: Synthetic four-marker case
      python_name: napari_radhical.plugin.io.samples:synthetic_case
    - id: napari-radhical.cascade
      title: Find nuclei
      python_name: napari_radhical.plugin.panels.cascade:CascadePanel
    - id: napari-radhical.ihc
      title: Score IHC
      python_name: napari_radhical.plugin.panels.ihc:IhcPanel
    - id: napari-radhical.correct
      title: Correct nuclei
      python_name: napari_radhical.plugin.panels.correct:CorrectPanel
    - id: napari-radhical.case
      title: Report a case's subtype
      python_name: napari_radhical.plugin.panels.case:CasePanel
  readers:
    - command: napari-radhical.read
      accepts_directories: true
      filename_patterns: [
        "*.svs", "*.tif", "*.tiff", "*.btf", "*.ndpi", "*.scn", "*.bif", "*.mrxs", "*.dcm", "*.zarr",
        "*.png", "*.jpg", "*.jpeg", "*.bmp", "*.geojson", "*.json", "*.xml",
      ]
  writers:
    - command: napari-radhical.write_geojson
      display_name: QuPath objects
      layer_types: [labels]
      filename_extensions: [.geojson]
    - command: napari-radhical.write_labels
      display_name: label pyramid
      layer_types: [labels]
      filename_extensions: [.ome.tif, .tif]
    - command: napari-radhical.write_csv
      display_name: table of cells
      layer_types: [labels]
      filename_extensions: [.csv]
    - command: napari-radhical.write_parquet
      display_name: Parquet table of cells
      layer_types: [labels]
      filename_extensions: [.parquet]
  sample_data:
    - command: napari-radhical.sample_he
      key: synthetic_he
      display_name: Synthetic H&E slide
    - command: napari-radhical.sample_case
      key: synthetic_case
      display_name: Synthetic four-marker case
  widgets:
    - command: napari-radhical.cascade
      display_name: Cascade
    - command: napari-radhical.ihc
      display_name: IHC
    - command: napari-radhical.correct
      display_name: Correct
    - command: napari-radhical.case
      display_name: Case
  menus:
    napari/layers/segment:
      - command: napari-radhical.cascade
    napari/layers/measure:
      - command: napari-radhical.ihc
    napari/layers/classify:
      - command: napari-radhical.case
    napari/layers/annotate:
      - command: napari-radhical.correct
