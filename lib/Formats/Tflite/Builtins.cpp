#include "Builtins.h"

#include "benday/Support/Error.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

namespace benday::formats::tflite {

/// In the order of their codes.
constexpr llvm::StringRef kBuiltinNames =
    "ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE "
    "EMBEDDING_LOOKUP FLOOR FULLY_CONNECTED HASHTABLE_LOOKUP L2_NORMALIZATION L2_POOL_2D "
    "LOCAL_RESPONSE_NORMALIZATION LOGISTIC LSH_PROJECTION LSTM MAX_POOL_2D MUL RELU RELU_N1_TO_1 "
    "RELU6 RESHAPE RESIZE_BILINEAR RNN SOFTMAX SPACE_TO_DEPTH SVDF TANH CONCAT_EMBEDDINGS "
    "SKIP_GRAM CALL CUSTOM EMBEDDING_LOOKUP_SPARSE PAD UNIDIRECTIONAL_SEQUENCE_RNN GATHER "
    "BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND TRANSPOSE MEAN SUB DIV SQUEEZE "
    "UNIDIRECTIONAL_SEQUENCE_LSTM STRIDED_SLICE BIDIRECTIONAL_SEQUENCE_RNN EXP TOPK_V2 SPLIT "
    "LOG_SOFTMAX DELEGATE BIDIRECTIONAL_SEQUENCE_LSTM CAST PRELU MAXIMUM ARG_MAX MINIMUM LESS NEG "
    "PADV2 GREATER GREATER_EQUAL LESS_EQUAL SELECT SLICE SIN TRANSPOSE_CONV SPARSE_TO_DENSE TILE "
    "EXPAND_DIMS EQUAL NOT_EQUAL LOG SUM SQRT RSQRT SHAPE POW ARG_MIN FAKE_QUANT REDUCE_PROD "
    "REDUCE_MAX PACK LOGICAL_OR ONE_HOT LOGICAL_AND LOGICAL_NOT UNPACK REDUCE_MIN FLOOR_DIV "
    "REDUCE_ANY SQUARE ZEROS_LIKE FILL FLOOR_MOD RANGE RESIZE_NEAREST_NEIGHBOR LEAKY_RELU "
    "SQUARED_DIFFERENCE MIRROR_PAD ABS SPLIT_V UNIQUE CEIL REVERSE_V2 ADD_N GATHER_ND COS WHERE "
    "RANK ELU REVERSE_SEQUENCE MATRIX_DIAG QUANTIZE MATRIX_SET_DIAG ROUND HARD_SWISH IF WHILE "
    "NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 SCATTER_ND SELECT_V2 DENSIFY SEGMENT_SUM "
    "BATCH_MATMUL PLACEHOLDER_FOR_GREATER_OP_CODES CUMSUM CALL_ONCE BROADCAST_TO RFFT2D CONV_3D "
    "IMAG REAL COMPLEX_ABS HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE REDUCE_ALL "
    "CONV_3D_TRANSPOSE VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE BROADCAST_ARGS "
    "RANDOM_STANDARD_NORMAL BUCKETIZE RANDOM_UNIFORM MULTINOMIAL GELU DYNAMIC_UPDATE_SLICE "
    "RELU_0_TO_1 UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_SUM ATAN2 "
    "UNSORTED_SEGMENT_MIN SIGN BITCAST BITWISE_XOR RIGHT_SHIFT STABLEHLO_LOGISTIC STABLEHLO_ADD "
    "STABLEHLO_DIVIDE STABLEHLO_MULTIPLY STABLEHLO_MAXIMUM STABLEHLO_RESHAPE STABLEHLO_CLAMP "
    "STABLEHLO_CONCATENATE STABLEHLO_BROADCAST_IN_DIM STABLEHLO_CONVOLUTION STABLEHLO_SLICE "
    "STABLEHLO_CUSTOM_CALL STABLEHLO_REDUCE STABLEHLO_ABS STABLEHLO_AND STABLEHLO_COSINE "
    "STABLEHLO_EXPONENTIAL STABLEHLO_FLOOR STABLEHLO_LOG STABLEHLO_MINIMUM STABLEHLO_NEGATE "
    "STABLEHLO_OR STABLEHLO_POWER STABLEHLO_REMAINDER STABLEHLO_RSQRT STABLEHLO_SELECT "
    "STABLEHLO_SUBTRACT STABLEHLO_TANH STABLEHLO_SCATTER STABLEHLO_COMPARE STABLEHLO_CONVERT "
    "STABLEHLO_DYNAMIC_SLICE STABLEHLO_DYNAMIC_UPDATE_SLICE STABLEHLO_PAD STABLEHLO_IOTA "
    "STABLEHLO_DOT_GENERAL STABLEHLO_REDUCE_WINDOW STABLEHLO_SORT STABLEHLO_WHILE "
    "STABLEHLO_GATHER STABLEHLO_TRANSPOSE DILATE STABLEHLO_RNG_BIT_GENERATOR REDUCE_WINDOW "
    "STABLEHLO_COMPOSITE STABLEHLO_SHIFT_LEFT STABLEHLO_CBRT STABLEHLO_CASE ";

namespace {

struct OptionsLayout {
  /// As `Operator::optionsType`.
  int type;
  llvm::StringRef operators;
  /// In the order of their numbers. One in brackets cannot change a result: it repeats what the
  /// tensors tell, or it chooses how LiteRT rounds.
  llvm::StringRef fields;
};

} // namespace

constexpr OptionsLayout kOptionsLayouts[] = {
    {1, "CONV_2D", "padding stride_w stride_h activation dilation_w dilation_h (bias_type)"},
    {2, "DEPTHWISE_CONV_2D",
     "padding stride_w stride_h (depth_multiplier) activation dilation_w dilation_h"},
    {5, "AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D",
     "padding stride_w stride_h filter_w filter_h activation"},
    {6, "SVDF", "rank activation (asymmetric)"},
    {7, "RNN", "activation (asymmetric)"},
    {8, "FULLY_CONNECTED", "activation weights_format keep_num_dims (asymmetric) (bias_type)"},
    {9, "SOFTMAX", "beta"},
    {10, "CONCATENATION", "axis activation"},
    {11, "ADD", "activation (pot_scale_int16)"},
    {12, "L2_NORMALIZATION", "activation"},
    {13, "LOCAL_RESPONSE_NORMALIZATION", "radius bias alpha beta"},
    {14, "LSTM", "activation cell_clip proj_clip kernel_type (asymmetric)"},
    {15, "RESIZE_BILINEAR", "(height) (width) align_corners half_pixel_centers"},
    {17, "RESHAPE", "new_shape"},
    {19, "SPACE_TO_DEPTH", "block_size"},
    {21, "MUL", "activation"},
    {23, "GATHER", "axis batch_dims"},
    {27, "MEAN SUM REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN REDUCE_PROD", "keep_dims"},
    {28, "SUB", "activation (pot_scale_int16)"},
    {29, "DIV", "activation"},
    {30, "SQUEEZE", "squeeze_dims"},
    {31, "UNIDIRECTIONAL_SEQUENCE_RNN", "time_major activation (asymmetric)"},
    {32, "STRIDED_SLICE", "begin_mask end_mask ellipsis_mask new_axis_mask shrink_mask offset"},
    {35, "SPLIT", "(num_splits)"},
    {37, "CAST", "(in_type) (out_type)"},
    {40, "ARG_MAX", "(out_type)"},
    {49, "TRANSPOSE_CONV", "padding stride_w stride_h activation (bias_type)"},
    {50, "SPARSE_TO_DENSE", "(validate_indices)"},
    {55, "SHAPE", "(out_type)"},
    {57, "ARG_MIN", "(out_type)"},
    {58, "FAKE_QUANT", "min max num_bits narrow_range"},
    {59, "PACK", "(values_count) axis"},
    {61, "ONE_HOT", "axis"},
    {64, "UNPACK", "(num) axis"},
    {69, "BIDIRECTIONAL_SEQUENCE_LSTM",
     "activation cell_clip proj_clip merge_outputs time_major (asymmetric)"},
    {70, "BIDIRECTIONAL_SEQUENCE_RNN", "time_major activation merge_outputs (asymmetric)"},
    {71, "UNIDIRECTIONAL_SEQUENCE_LSTM",
     "activation cell_clip proj_clip time_major (asymmetric) (diagonal_recurrent_tensors)"},
    {74, "RESIZE_NEAREST_NEIGHBOR", "align_corners half_pixel_centers"},
    {75, "LEAKY_RELU", "alpha"},
    {77, "MIRROR_PAD", "mode"},
    {79, "SPLIT_V", "(num_splits)"},
    {80, "UNIQUE", "(index_type)"},
    {87, "REVERSE_SEQUENCE", "seq_dim batch_dim"},
    {92, "IF", "then_subgraph else_subgraph"},
    {93, "WHILE", "cond_subgraph body_subgraph"},
    {94, "DEPTH_TO_SPACE", "block_size"},
    {101, "BATCH_MATMUL", "adj_x adj_y (asymmetric)"},
    {102, "CUMSUM", "exclusive reverse"},
    {103, "CALL_ONCE", "subgraph"},
    {106, "CONV_3D CONV_3D_TRANSPOSE",
     "padding stride_d stride_w stride_h activation dilation_d dilation_w dilation_h"},
    {111, "VAR_HANDLE", "container shared_name"},
    {114, "RANDOM_STANDARD_NORMAL RANDOM_UNIFORM", "(seed) (seed2)"},
    {115, "BUCKETIZE", "boundaries"},
    {116, "GELU", "approximate"},
    {256 + 21, "STABLEHLO_COMPOSITE",
     "(name) subgraph (attributes) (attributes_format) (version)"}};

static std::vector<std::string_view> wordsOf(llvm::StringRef line) {
  llvm::SmallVector<llvm::StringRef> words;
  llvm::SplitString(line, words);
  return {words.begin(), words.end()};
}

std::string builtinName(int code) {
  static const std::vector<std::string_view> kNames = wordsOf(kBuiltinNames);
  return code >= 0 && code < std::ssize(kNames) ? text(kNames[code]) : text("builtin ", code);
}

BuiltinOptions::BuiltinOptions(const Operator &op) : table(op.options) {
  const OptionsLayout *layout = llvm::find_if(kOptionsLayouts, [&](const OptionsLayout &each) {
    return llvm::is_contained(llvm::split(each.operators, ' '), op.type);
  });
  if (layout != std::end(kOptionsLayouts)) {
    if (op.optionsType != layout->type && table.firstFrom(0))
      refuseDamage("it has the options of another operator");
    fields = wordsOf(layout->fields);
  }
  if (std::optional<int> unknown = table.firstFrom(static_cast<int>(fields.size())))
    refuse("it sets option number ", *unknown, ", which benday does not know; convert the model ",
           "without that feature, or with an older converter");
}

bool BuiltinOptions::exists(std::string_view name) const {
  return llvm::is_contained(fields, name);
}

int BuiltinOptions::fieldOf(std::string_view name) const {
  assert(exists(name) && "the operator's layout lacks this option");
  return static_cast<int>(llvm::find(fields, name) - fields.begin());
}

std::int64_t BuiltinOptions::integer(std::string_view name, std::int32_t fallback) const {
  return table.scalar(fieldOf(name), fallback);
}

std::int64_t BuiltinOptions::count(std::string_view name, std::int32_t fallback) const {
  std::int64_t value = integer(name, fallback);
  if (value < 1)
    refuseDamage(text("its option ", name, " is ", value, ", but should be at least 1"));
  return value;
}

int BuiltinOptions::choice(std::string_view name, int supported) const {
  int value = table.scalar<std::uint8_t>(fieldOf(name));
  if (value >= supported)
    refuse("its option ", name, " is ", value, ", which is not supported; convert the model ",
           "without that feature");
  return value;
}

bool BuiltinOptions::flag(std::string_view name, bool fallback) const {
  return table.scalar<std::uint8_t>(fieldOf(name), fallback) != 0;
}

Ints BuiltinOptions::integers(std::string_view name) const {
  return table.list<std::int32_t, std::int64_t>(fieldOf(name));
}

std::vector<float> BuiltinOptions::numbers(std::string_view name) const {
  return table.list<float>(fieldOf(name));
}

} // namespace benday::formats::tflite
