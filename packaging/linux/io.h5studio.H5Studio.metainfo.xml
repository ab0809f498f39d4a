<?xml version="1.0" encoding="UTF-8"?>
<component type="desktop-application">
  <id>io.h5studio.H5Studio</id>
  <name>H5 Studio</name>
  <summary>View and edit HDF5 files and model weights</summary>
  <metadata_license>CC0-1.0</metadata_license>
  <description>
    <p>
      H5 Studio opens HDF5, Keras, TensorFlow, PyTorch, ONNX, TFLite, GGUF, safetensors and NumPy
      files of any size, and shows their values as tables, plots, pictures and histograms.
    </p>
    <ul>
      <li>Split a file to fit a size limit, and merge the parts back byte for byte</li>
      <li>Average, compare and check model weights</li>
      <li>Edit with undo, and with saves that survive a crash</li>
    </ul>
  </description>
  <launchable type="desktop-id">h5studio.desktop</launchable>
  <provides>
    <binary>h5studio</binary>
    <mediatype>application/x-hdf5</mediatype>
    <mediatype>application/x-keras-model</mediatype>
    <mediatype>application/x-safetensors</mediatype>
  </provides>
  <content_rating type="oars-1.1"/>
</component>
