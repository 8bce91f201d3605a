from napari_radhical.cli import main

main()
