target_sources(BendayFormats PRIVATE Activations.cpp Lstm.cpp Reader.cpp WaveNet.cpp)
