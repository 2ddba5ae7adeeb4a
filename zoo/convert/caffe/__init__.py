"""Caffe nets to ONNX, without Caffe.

`prototxt` and `caffemodel` read the files, `selection` and `inputs` turn a training net into a
deployed one, and `translation` hands each layer to its rule in `layers`. `conversion` joins them.
"""
