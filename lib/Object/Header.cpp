#include "benday/Object/Header.h"

#include "Statuses.h"

#include "benday/Object/SavedLayout.h"
#include "benday/Support/Error.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FormatVariadic.h"

namespace benday {

/// The keywords of C and C++, and the lower-case macros of their compilers and libraries.
constexpr llvm::StringLiteral kReservedWords =
    "alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await "
    "co_return co_yield compl complex concept const const_cast consteval constexpr constinit "
    "continue contract_assert decltype default delete do double dynamic_cast else enum errno "
    "explicit export extern false far float for friend goto i386 if imaginary inline int interface "
    "linux long math_errhandling mips mutable namespace near new noexcept noreturn not not_eq "
    "nullptr operator or or_eq private protected public register reinterpret_cast requires "
    "restrict return short signed sizeof small static static_assert static_cast stderr stdin "
    "stdout struct sun switch template this thread_local throw true try typedef typeid typename "
    "typeof typeof_unqual union unix unsigned using virtual void volatile while xor xor_eq";

std::string toIdentifier(std::string_view name) {
  std::string result;
  for (char c : name) {
    if (llvm::isAlnum(c))
      result += c;
    else if (!result.empty() && result.back() != '_')
      result += '_';
  }
  if (result.ends_with('_'))
    result.pop_back();
  return result.empty() || llvm::isDigit(result.front()) ? "n" + result : result;
}

std::string describeType(const TensorInfo &tensor) {
  return text(infoOf(tensor.dtype).name, toString(tensor.shape));
}

/// Escapes whatever could end a comment, open one, or splice lines, trigraphs included.
static std::string toCommentText(std::string_view raw) {
  std::string result;
  for (char c : raw) {
    std::string pair = {result.empty() ? ' ' : result.back(), c};
    if (llvm::isPrint(c) && c != '\\' && pair != "*/" && pair != "/*" && pair != "??")
      result += c;
    else
      result += "\\x" + llvm::toHex(llvm::StringRef(&c, 1));
  }
  return result;
}

namespace {

/// The parameters of `run`, and the comment that explains them.
class ParameterList {
public:
  ParameterList() { taken.insert_range(llvm::split(kReservedWords, ' ')); }

  /// `meaning` may hold any text.
  void add(std::string_view type, std::string_view name, const std::string &meaning) {
    // Lower case stays clear of the macros of whoever includes the header.
    std::string stem = llvm::StringRef(toIdentifier(name)).lower();
    std::string identifier = stem;
    for (int i = 1; identifier.ends_with("_t") || !taken.insert(identifier).second; ++i)
      identifier = text(stem, "_", i);
    declarations.push_back(text(type, identifier));
    comment += llvm::formatv(" *   {0,-12} {1}\n", identifier, toCommentText(meaning));
  }

  std::vector<std::string> declarations;
  std::string comment;

private:
  llvm::StringSet<> taken;
};

/// Makes the ends of the names of one kind of macro, no two alike.
class MacroNames {
public:
  std::string add(std::string_view given) {
    std::string stem = llvm::StringRef(toIdentifier(given)).upper(), name = stem;
    for (int i = 1; !taken.insert(name).second; ++i)
      name = text(stem, "_", i);
    return name;
  }

private:
  llvm::StringSet<> taken;
};

} // namespace

static std::string floatLiteral(const PortQuantization &quantization) {
  std::string digits = quantization.scaleText();
  return digits + (digits.find_first_of(".e") == std::string::npos ? ".0f" : "f");
}

static std::string describeTensors(const Signature &signature, const std::string &prefix,
                                   const PortQuantizations &quantizations) {
  std::string counts, scales;
  MacroNames names;
  llvm::StringSet<> listed;
  for (const Entry &entry : signature.entries)
    for (const TensorInfo &tensor : llvm::concat<const TensorInfo>(entry.inputs, entry.outputs)) {
      if (!listed.insert(tensor.name).second)
        continue;
      std::string name = names.add(tensor.name);
      counts += text("#define ", prefix, "_ELEMENTS_", name, " ", elementCount(tensor.shape.most()),
                     "\n");
      if (auto found = quantizations.find(tensor.name); found != quantizations.end())
        scales +=
            text("#define ", prefix, "_SCALE_", name, " ", floatLiteral(found->second),
                 "\n#define ", prefix, "_ZERO_POINT_", name, " (", found->second.zeroPoint, ")\n");
    }
  return text("\n/* The most elements that each tensor can have. */\n", counts,
              scales.empty() ? ""
                             : "\n/* An element of these stands for (element - zero point) * "
                               "scale. */\n",
              scales);
}

static std::string describeSizes(const Signature &signature, const std::string &prefix) {
  std::string lines =
      text("#define ", prefix, "_CONTEXT_BYTES ", signature.mostContextBytes(), "\n");
  if (signature.givenSymbols() > 0)
    lines += text("#define ", prefix, "_MAX_EXTENT ", signature.symbols.front().bound, "\n");
  if (!signature.symbols.empty())
    lines += "\n/* The most that each size can be. */\n";
  MacroNames sizes;
  for (const Symbol &symbol : signature.symbols)
    lines += text("#define ", prefix, "_BOUND_", sizes.add(symbol.name), " ", symbol.bound,
                  symbol.isFromData() ? " /* no call gives it */\n" : "\n");
  return lines;
}

static std::string describeFootprint(const std::optional<Footprint> &footprint,
                                     const std::string &prefix) {
  if (!footprint)
    return "";
  return llvm::formatv(R"(
/* The object takes this much flash. Of RAM it takes only a context, and at most this much stack
 * beside that of the C library. */
#define {0}_FLASH_BYTES {1}
#define {0}_RAM_BYTES {0}_CONTEXT_BYTES
#define {0}_STACK_BYTES {2}
)",
                       prefix, footprint->flashBytes, footprint->stackBytes);
}

static std::string declareCall(const Signature &signature, const Entry &function,
                               const char *summary) {
  ParameterList parameters;
  parameters.add("void *", "context", text("prepared by ", signature.name, "_init"));
  for (const Symbol &symbol : std::span(signature.symbols).first(signature.givenSymbols()))
    parameters.add("int64_t ", symbol.name, text("a size of this call, up to ", symbol.bound));
  auto addTensors = [&](const std::vector<TensorInfo> &tensors, auto qualifier, auto role) {
    for (const TensorInfo &tensor : tensors)
      parameters.add(text(qualifier, infoOf(tensor.dtype).cName, " *"), tensor.name,
                     text(role, " \"", tensor.name, "\": ", describeType(tensor)));
  };
  addTensors(function.inputs, "const ", "input");
  addTensors(function.outputs, "", "output");
  return text("/* ", summary, "\n *\n", parameters.comment, " */\nint ", signature.name, "_",
              function.name, "(", llvm::join(parameters.declarations, ", "), ");");
}

static std::string declareRun(const Signature &signature) {
  return declareCall(
      signature, signature.entries.front(),
      signature.training
          ? "Takes one training step. The outputs are from before the update. Tensors are dense "
            "and\n * row-major, and need only their natural alignment."
          : "Runs the network. Tensors are dense and row-major, and need only their natural "
            "alignment.");
}

static std::string declareTraining(const Signature &signature, const std::string &prefix) {
  if (!signature.training)
    return "";
  return llvm::formatv(
      R"(

{2}

/* For the steps that follow. The rate must be finite and not negative. */
int {0}_set_learning_rate(void *context, double rate);

#define {1}_SAVED_BYTES {3}

/* Writes the weights and the optimizer's state, its rate included, as {1}_SAVED_BYTES bytes of any
 * alignment. They do not depend on the CPU, the size of a batch or the number of threads. */
int {0}_save(const void *context, void *saved);

/* After {0}_init: takes over what {0}_save wrote, or else says why not and changes nothing. */
int {0}_load(void *context, const void *saved, int64_t bytes);)",
      signature.name, prefix,
      declareCall(signature, signature.entries.back(),
                  "Runs the network with its current weights, and does not change them."),
      SavedLayout(signature).totalBytes);
}

static std::string declareStream(const Signature &signature, const std::string &prefix) {
  return llvm::formatv(R"(#define {1}_SAVED_BYTES {2}

/* Between calls: writes all that lasts from call to call, as {1}_SAVED_BYTES bytes of any alignment.
 * They do not depend on the CPU, the size of a block or the number of threads. */
int {0}_save_state(void *context, void *saved);

/* After {0}_init: goes on from what {0}_save_state wrote, or else says why not and changes nothing. */
int {0}_load_state(void *context, const void *saved, int64_t bytes);

)",
                       signature.name, prefix, SavedLayout(signature).totalBytes);
}

static std::string describeDelay(const Signature &signature, const std::string &prefix) {
  if (!signature.streamFingerprint &&
      llvm::none_of(signature.states, std::mem_fn(&StateSlot::isCarried)))
    return "";
  return text("/* By how many of its steps the first output lags behind that of one whole run. "
              "*/\n#define ",
              prefix, "_DELAY ", signature.delay, "\n\n");
}

static std::string declareWeights(const Signature &signature, const std::string &prefix) {
  if (!signature.loadable)
    return "";
  std::string list;
  MacroNames names;
  for (auto [index, tensor] : llvm::enumerate(signature.loadable->tensors))
    list +=
        text("#define ", prefix, "_WEIGHT_", names.add(tensor.name), " ", index, " /* \"",
             toCommentText(tensor.name), "\": ", describeType(tensor),
             llvm::is_contained(signature.loadable->compiledIn, tensor.name) ? ", compiled in" : "",
             " */\n");
  return llvm::formatv(R"(

/* The place of each weight in the list that {0}_prepare takes. */
{2}#define {1}_WEIGHTS {3}
#define {1}_PREPARED_BYTES {4}

/* Packs other weights into {1}_PREPARED_BYTES bytes, aligned to 64, that no context is using. Each
 * weight is dense, in the layout of the model's file. If this fails, it has written nothing. */
int {0}_prepare(void *prepared, const void *const *weights);

/* The same from the bytes of a .weights file, which it checks. */
int {0}_prepare_saved(void *prepared, const void *saved, int64_t bytes);

/* Between calls, in constant time: later calls read these weights, or after NULL the built-in ones.
 * The state stays. Any number of contexts may share prepared weights. */
int {0}_set_weights(void *context, const void *prepared);)",
                       signature.name, prefix, list, signature.loadable->tensors.size(),
                       signature.loadable->preparedBytes);
}

/// Where the state is, so that a program can read, save and restore it.
static std::string describeState(const Signature &signature, const std::string &prefix) {
  if (signature.streamFingerprint)
    return declareStream(signature, prefix);
  if (signature.states.empty())
    return "";
  std::string tensors;
  MacroNames names;
  std::int64_t first = signature.contextBytes, end = 0;
  for (const StateSlot &slot : signature.states) {
    const TensorInfo &tensor = slot.tensor;
    first = std::min(first, slot.offsetBytes);
    end = std::max(end, slot.offsetBytes + tensor.mostBytes());
    tensors +=
        text("#define ", prefix, "_OFFSET_", names.add(tensor.name), " ", slot.offsetBytes, " /* ",
             slot.isCarried() ? "carried \"" : "\"", toCommentText(tensor.name),
             "\": ", describeType(tensor),
             slot.growingAxis ? text(", with the model's axis ", *slot.growingAxis, " first") : "",
             " */\n");
  }
  return text("/* All that lasts from call to call lies in these bytes of the context. Between "
              "calls they may be\n * read, or copied to another context of this very object. */\n",
              "#define ", prefix, "_STATE_OFFSET ", first, "\n#define ", prefix, "_STATE_BYTES ",
              end - first, "\n", tensors, "\n");
}

static std::string declareReset(const Signature &signature) {
  bool carries =
      llvm::any_of(signature.states, [](const StateSlot &slot) { return slot.isCarried(); });
  return text("/* Restores the state that is carried from call to call.",
              carries ? "" : " This network has none.", " */\nvoid ", signature.name,
              "_reset(void *context);");
}

std::string headerText(const Signature &signature, const PortQuantizations &quantizations,
                       const std::optional<Footprint> &footprint) {
  std::string prefix = llvm::StringRef(signature.name).upper();
  std::string codes;
  for (const auto &[name, code, meaning] : object::statusesOf(signature))
    codes +=
        text("#define ", prefix, "_", name, " ", code, " /* ", toCommentText(meaning), " */\n");

  return llvm::formatv(
      R"(/* Generated by benday. Do not edit. */
#ifndef BENDAY_{0}_H
#define BENDAY_{0}_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

{1}
/* What the functions return. */
{2}
/* Prepares a context: {3}_CONTEXT_BYTES bytes, aligned to {4}, with any contents.
 * A context serves one call at a time; use one for each thread or stream. */
int {0}_init(void *context);

{5}

/* A size of an output of the latest call, both counted from 0. It is -1 if there is no such axis,
 * or if the size is not fixed and that call failed. */
int64_t {0}_output_size(const void *context, int output, int axis);

{6}

/* Calls task(data, i) once for each i < count, in any order and on any threads, and returns when
 * all are done. For this network, count is at most {7}. */
typedef void (*{0}_parallel_for)(void *pool, void (*task)(void *data, int64_t i), void *data,
    int64_t count);

/* Optional, after {0}_init. Without it, everything runs on the calling thread. */
void {0}_set_parallel_for(void *context, {0}_parallel_for run, void *pool);

#ifdef __cplusplus
}
#endif

#endif
)",
      signature.name,
      describeSizes(signature, prefix) + describeFootprint(footprint, prefix) +
          describeTensors(signature, prefix, quantizations),
      codes, prefix, kContextAlignment,
      declareRun(signature) + declareTraining(signature, prefix) +
          declareWeights(signature, prefix),
      describeDelay(signature, prefix) + describeState(signature, prefix) + declareReset(signature),
      signature.threads);
}

} // namespace benday
