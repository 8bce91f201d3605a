name: napari-radhical
display_name: RADHicaL
categories: [Segmentation, Measurement]
contributions:
  commands:
    - id: napari-radhical.read
      title: Open a slide or a result
      python_name: napari_radhical.plugin.reader:get_reader
    - id: napari-radhical.sample_he
      title: Synthetic H&E slide
      python_name: napari_radhical.plugin.samples:synthetic_he
    - id: napari-radhical.sample_ki67
      title: Synthetic Ki67 slide
      python_name: napari_radhical.plugin.samples:synthetic_ki67
    - id: napari-radhical.cascade
      title: Find nuclei
      python_name: napari_radhical.plugin.panels.cascade:CascadePanel
    - id: napari-radhical.ihc
      title: Score IHC
      python_name: napari_radhical.plugin.panels.ihc:IhcPanel
  readers:
    - command: napari-radhical.read
      accepts_directories: true
      filename_patterns: ["*.svs", "*.tif", "*.tiff", "*.btf", "*.png", "*.jpg", "*.jpeg", "*.json"]
  sample_data:
    - command: napari-radhical.sample_he
      key: synthetic_he
      display_name: Synthetic H&E slide
    - command: napari-radhical.sample_ki67
      key: synthetic_ki67
      display_name: Synthetic Ki67 slide
  widgets:
    - command: napari-radhical.cascade
      display_name: Cascade
    - command: napari-radhical.ihc
      display_name: IHC
  menus:
    napari/layers/segment:
      - command: napari-radhical.cascade
    napari/layers/measure:
      - command: napari-radhical.ihc
