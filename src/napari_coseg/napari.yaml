name: napari-coseg
display_name: Co-segmentation
categories: [Segmentation, Annotation]
contributions:
  commands:
    - id: napari-coseg.cosegment
      python_name: napari_coseg.ui.widgets.workbench:Workbench
      title: Co-segment
    - id: napari-coseg.saliency
      python_name: napari_coseg.ui.widgets.stages:SaliencyWidget
      title: Saliency
    - id: napari-coseg.superpixels
      python_name: napari_coseg.ui.widgets.stages:SuperpixelsWidget
      title: Superpixels
    - id: napari-coseg.side_information
      python_name: napari_coseg.ui.widgets.stages:SideInformationWidget
      title: Side information
    - id: napari-coseg.masks
      python_name: napari_coseg.ui.widgets.stages:MasksWidget
      title: Masks
    - id: napari-coseg.refinement
      python_name: napari_coseg.ui.widgets.stages:RefinementWidget
      title: Refinement
    - id: napari-coseg.train
      python_name: napari_coseg.ui.widgets.train:TrainWidget
      title: Train
    - id: napari-coseg.combine
      python_name: napari_coseg.ui.widgets.combine:CombineWidget
      title: Layers and axes
    - id: napari-coseg.read
      python_name: napari_coseg.ui.reader:get_reader
      title: Open images as one group
    - id: napari-coseg.motorcycle
      python_name: napari_coseg.ui.reader:motorcycle
      title: Open the motorcycle sample
    - id: napari-coseg.motorcycle_with_depth
      python_name: napari_coseg.ui.reader:motorcycle_with_depth
      title: Open the motorcycle sample with depth
    - id: napari-coseg.write_png
      python_name: napari_coseg.ui.writers:write_png
      title: Write PNG masks (a folder)
    - id: napari-coseg.write_cutouts
      python_name: napari_coseg.ui.writers:write_cutouts
      title: Write Transparent cut-outs (a folder)
    - id: napari-coseg.write_tiff
      python_name: napari_coseg.ui.writers:write_tiff
      title: Write TIFF stack of masks
    - id: napari-coseg.write_coco
      python_name: napari_coseg.ui.writers:write_coco
      title: Write COCO JSON
  widgets:
    - command: napari-coseg.cosegment
      display_name: Co-segment
    - command: napari-coseg.saliency
      display_name: Saliency
    - command: napari-coseg.superpixels
      display_name: Superpixels
    - command: napari-coseg.side_information
      display_name: Side information
    - command: napari-coseg.masks
      display_name: Masks
    - command: napari-coseg.refinement
      display_name: Refinement
    - command: napari-coseg.train
      display_name: Train
    - command: napari-coseg.combine
      display_name: Layers and axes
  readers:
    - command: napari-coseg.read
      accepts_directories: true
      filename_patterns:
        ['*.jpg', '*.jpeg', '*.jfif', '*.mpo', '*.heic', '*.heif', '*.avif', '*.webp', '*.png', '*.bmp', '*.gif',
         '*.coseg', '*.jp2', '*.ppm', '*.pgm',
         '*.btf', '*.tf8', '*.stk', '*.lsm', '*.svs', '*.ndpi', '*.scn', '*.qptiff',
         '*.czi', '*.nd2', '*.lif', '*.mrc', '*.mrcs', '*.map', '*.rec',
         '*.tif', '*.tiff', '*.zarr', '*.mp4', '*.mov', '*.m4v', '*.avi', '*.mkv', '*.webm']
  writers:
    - command: napari-coseg.write_png
      display_name: PNG masks (a folder)
      layer_types: [labels, 'image?']
      filename_extensions: [.masks]
    - command: napari-coseg.write_cutouts
      display_name: Transparent cut-outs (a folder)
      layer_types: [labels, 'image?']
      filename_extensions: [.cutouts]
    - command: napari-coseg.write_tiff
      display_name: TIFF stack of masks
      layer_types: [labels, 'image?']
      filename_extensions: [.masks.tif]
    - command: napari-coseg.write_coco
      display_name: COCO JSON
      layer_types: [labels, 'image?']
      filename_extensions: [.coco.json]
  sample_data:
    - command: napari-coseg.motorcycle
      key: motorcycle
      display_name: Motorcycle
    - command: napari-coseg.motorcycle_with_depth
      key: motorcycle_with_depth
      display_name: Motorcycle with depth
  menus:
    napari/layers/segment:
      - command: napari-coseg.cosegment
