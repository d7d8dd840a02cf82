target_sources(BendayFormats PRIVATE
  Activations.cpp Arithmetic.cpp Attention.cpp Convolutions.cpp Detection.cpp Expression.cpp
  Graph.cpp Interp.cpp Layer.cpp Matrices.cpp Network.cpp Normalization.cpp ParamFile.cpp
  Patches.cpp Pooling.cpp PriorBox.cpp Quantization.cpp Reader.cpp Recurrent.cpp Sampling.cpp
  Shaping.cpp Slicing.cpp Spectra.cpp WeightFile.cpp Window.cpp)
