target_sources(BendayFormats PRIVATE
  Activations.cpp Arithmetic.cpp Convolutions.cpp Expression.cpp Graph.cpp Interp.cpp Layer.cpp
  Matrices.cpp Network.cpp Normalization.cpp ParamFile.cpp Pooling.cpp Reader.cpp Recurrent.cpp
  Shaping.cpp Slicing.cpp WeightFile.cpp Window.cpp)
