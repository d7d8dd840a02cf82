// The `benday` command.
#include "Commands.h"
#include "Inspect.h"
#include "ProfileReport.h"
#include "TrainingFlags.h"
#include "Values.h"
#include "benday/Driver/Options.h"
#include "benday/Object/Header.h"
#include "benday/Object/JavaScript.h"
#include "benday/Object/Link.h"
#include "benday/Reports/Drawing.h"
#include "benday/Session/Trainer.h"
#include "benday/Support/Files.h"
#include "benday/Support/Resources.h"
#include "benday/Target/Target.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CommandLine.h"

#include <filesystem>

using namespace benday;
namespace cl = llvm::cl;
namespace fs = std::filesystem;

/// Every one that compiles the model.
static cl::SubCommandGroup everyCommand = {&compileCommand, &runCommand, &inspectCommand,
                                           &profileCommand};

static cl::opt<std::string> modelFlag(cl::Positional, cl::desc("MODEL"), cl::sub(everyCommand),
                                      cl::sub(convertCommand));
static cl::list<std::string>
    shapeFlag("shape", cl::value_desc("INPUT=1,3,224,224"), cl::sub(everyCommand),
              cl::sub(convertCommand),
              cl::desc("An input's shape; an axis such as steps:512 is left to run time"));
static cl::opt<std::string> signatureFlag("signature", cl::value_desc("NAME"),
                                          cl::sub(everyCommand), cl::sub(convertCommand),
                                          cl::desc("The signature of a TFLite file to take"));
static cl::list<std::string> boundFlag(
    "bound", cl::value_desc("NAME=N"), cl::sub(everyCommand),
    cl::desc(
        "The most that a size can be: an axis that the file names, or one that the data decides"));
static cl::list<std::string> constFlag("const", cl::value_desc("INPUT=VALUE"),
                                       cl::sub(everyCommand),
                                       cl::desc("Fix an input, and take it out of the signature"));
static cl::list<std::string> uint8Flag("uint8", cl::value_desc("INPUT"), cl::sub(everyCommand),
                                       cl::desc("Take this input as bytes, and convert it"));
static cl::list<std::string> outputFlag("output", cl::value_desc("TENSOR"), cl::sub(everyCommand),
                                        cl::desc("Return this in place of the graph's outputs"));
static cl::list<std::string> carryFlag("carry", cl::value_desc("OUTPUT=INPUT"),
                                       cl::sub(everyCommand),
                                       cl::desc("Keep this output as that input of the next call"));
static cl::opt<bool>
    carryAllFlag("carry-all", cl::sub(everyCommand),
                 cl::desc("As --stream, but slower, with the state dense in the context"));
static cl::opt<bool>
    streamFlag("stream", cl::sub(everyCommand),
               cl::desc("Keep what the layers along time need from one call to the next"));
static cl::opt<bool> loadableFlag("loadable-weights", cl::sub(everyCommand),
                                  cl::desc("Add functions that take other weights at run time"));
static cl::opt<int> threadsFlag("threads", cl::value_desc("N"), cl::init(1), cl::sub(everyCommand),
                                cl::desc("Split the work for this many threads (default: 1)"));
static cl::opt<std::string>
    precisionFlag("precision", cl::value_desc("TYPE"), cl::init("float32"), cl::sub(everyCommand),
                  cl::desc("With bfloat16, products may round their operands to that"));
static cl::list<std::string>
    patternsFlag("patterns", cl::value_desc("NAME,..."), cl::CommaSeparated, cl::sub(everyCommand),
                 cl::desc("Run only these named rewrites (default: the default level)"));

static cl::opt<std::string> outFlag("o", cl::value_desc("OUT"), cl::sub(compileCommand),
                                    cl::sub(runCommand), cl::sub(convertCommand),
                                    cl::desc("The file to write"));
static cl::opt<std::string> inputsFlag("inputs", cl::value_desc("IN.npz"), cl::sub(runCommand),
                                       cl::sub(profileCommand),
                                       cl::desc("The inputs, by tensor name"));
static cl::opt<std::string>
    depfileFlag("depfile", cl::value_desc("OUT.d"), cl::sub(compileCommand),
                cl::desc("Also write a rule for Make or Ninja that lists the model's files"));
static cl::opt<std::string> stateFlag("state", cl::value_desc("FILE"), cl::sub(convertCommand),
                                      cl::desc("Take the weights from what NAME_save wrote"));
static cl::opt<bool> dotFlag("dot", cl::sub(inspectCommand),
                             cl::desc("Draw the graph before and after fusion, for Graphviz"));
static cl::opt<std::string> traceFlag("trace", cl::value_desc("OUT.json"), cl::sub(profileCommand),
                                      cl::desc("Also write a trace for Perfetto"));
static cl::opt<double> secondsFlag("seconds", cl::value_desc("S"), cl::init(1),
                                   cl::sub(profileCommand),
                                   cl::desc("How long to measure (default: 1)"));
static cl::opt<std::string> nameFlag("name", cl::value_desc("NAME"), cl::sub(compileCommand),
                                     cl::desc("The prefix of every symbol (default: OUT's stem)"));
static cl::opt<std::string> targetFlag("target", cl::value_desc("TRIPLE"), cl::sub(compileCommand),
                                       cl::sub(inspectCommand),
                                       cl::desc("The LLVM target (default: this host's)"));
static cl::opt<std::string> cpuFlag("cpu", cl::value_desc("CPU"), cl::sub(compileCommand),
                                    cl::sub(inspectCommand), cl::sub(profileCommand),
                                    cl::desc("The LLVM CPU name, or a list of them for x86-64 "
                                             "(default: this host's, or the target's baseline)"));
static cl::list<std::string>
    machineFlag("machine", cl::value_desc("NAME=NUMBER"), cl::sub(profileCommand),
                cl::desc("Try the cost model with another value of one of its constants"));
static cl::opt<std::uint64_t> maxRamFlag("max-ram", cl::value_desc("BYTES"),
                                         cl::sub(compileCommand),
                                         cl::desc("Refuse a context that is larger"));
static cl::opt<std::uint64_t> seedFlag("seed", cl::value_desc("N"), cl::sub(everyCommand),
                                       cl::desc("Start the random numbers from this (default: 0)"));
static cl::opt<Stage>
    emitFlag("emit", cl::sub(compileCommand), cl::desc("Write this stage as text; -o - is stdout"),
             cl::values(clEnumValN(Stage::Benday, "benday", "The graph as imported"),
                        clEnumValN(Stage::Linalg, "linalg", "The planned kernels"),
                        clEnumValN(Stage::Vector, "vector", "The kernels as vector loops"),
                        clEnumValN(Stage::Llvm, "llvm", "LLVM IR"),
                        clEnumValN(Stage::Asm, "asm", "Assembly")));

/// Splits "NAME=VALUE" at the last sign, since a tensor's name may hold one too.
static std::pair<std::string, std::string> splitAssignment(const cl::Option &flag,
                                                           const std::string &assignment) {
  std::size_t sign = assignment.rfind('=');
  if (sign == std::string::npos)
    refuse("--", flag.ArgStr.str(), " takes ", flag.ValueStr.str(), ", not \"", assignment, "\"");
  return {assignment.substr(0, sign), assignment.substr(sign + 1)};
}

static std::vector<std::string> splitList(llvm::StringRef list) {
  llvm::SmallVector<llvm::StringRef> items;
  if (!list.empty())
    list.split(items, ',');
  return {items.begin(), items.end()};
}

static void addConstants(const ModelFile &model, CompileOptions &options) {
  std::map<std::string, std::vector<std::string>> elements;
  for (const std::string &assignment : constFlag) {
    auto [name, list] = splitAssignment(constFlag, assignment);
    elements[name] = splitList(list);
    options.constants[name] = {}; // The compiler refuses a name that is no input's.
  }
  for (TensorInfo &input : model.inputs()) {
    if (!elements.contains(input.name))
      continue;
    if (auto given = options.shapes.extract(input.name))
      input.shape = given.mapped();
    else if (model.lacksRank(input.name) && elements[input.name].size() != 1)
      input.shape = {kOpen};
    options.constants[input.name] = parseValues(input, elements[input.name]);
  }
}

static CompileOptions optionsFromFlags(const ModelFile &model) {
  if (threadsFlag < 1)
    refuse("--threads takes a count of at least 1, not ", threadsFlag.getValue());
  CompileOptions options{.uint8 = {uint8Flag.begin(), uint8Flag.end()},
                         .outputs = {outputFlag.begin(), outputFlag.end()},
                         .threads = threadsFlag,
                         .target = targetFlag,
                         .cpu = cpuFlag,
                         .machineChanges = {machineFlag.begin(), machineFlag.end()}};
  for (const std::string &assignment : shapeFlag) {
    auto [name, axes] = splitAssignment(shapeFlag, assignment);
    setShape(options, name, splitList(axes));
  }
  for (const std::string &assignment : boundFlag) {
    auto [name, number] = splitAssignment(boundFlag, assignment);
    std::int64_t bound = 0;
    if (!llvm::to_integer(llvm::StringRef(number).trim(), bound, 10))
      refuse("--bound takes NAME=N with a whole number, not \"", assignment, "\"");
    setBound(options, llvm::StringRef(name).trim().str(), bound);
  }
  // One call is best served by code for its own values.
  options.countsFromSmallInputs = !runCommand;
  if (carryAllFlag && streamFlag)
    refuse("--carry-all promises a layout of the state, and --stream does not; give one of them");
  options.hidesState = streamFlag || (model.isAlwaysCarried() && !carryAllFlag);
  options.carryAll = carryAllFlag || options.hidesState;
  options.loadableWeights = loadableFlag;
  for (const std::string &assignment : carryFlag)
    options.carry.insert(splitAssignment(carryFlag, assignment));
  options.seed = seedFlag;
  setPrecision(options, precisionFlag);
  readTrainingFlags(options);
  if (!patternsFlag.empty())
    options.patterns = PatternSet(PatternSet::Level::NoPatterns);
  for (const std::string &name : patternsFlag)
    if (!name.empty())
      options.patterns.enable(name, true);
  if (!constFlag.empty())
    addConstants(model, options);
  return options;
}

static void checkNotOverwritten(const std::string &input, const std::string &output) {
  if (std::error_code absent; fs::equivalent(input, output, absent))
    refuse(output, ": the output would overwrite an input; choose another path");
}

/// Every file that the model is read from.
static std::set<std::string> filesOf(const ModelFile &model) {
  std::set<std::string> files = model.dataFiles();
  files.insert(modelFlag);
  return files;
}

static std::string dependencyRule(const ModelFile &model) {
  auto escape = [](const std::string &path) {
    std::string escaped;
    for (char c : path)
      escaped += text(c == ' ' || c == '#' ? "\\" : c == '$' ? "$" : "", c);
    return escaped;
  };
  std::string rule = escape(outFlag) + ":";
  for (const std::string &file : filesOf(model))
    rule += " " + escape(file);
  return rule + "\n";
}

static void warnOfLongHistories(const Signature &signature) {
  constexpr std::int64_t kCheapBytes = 8192;
  std::int64_t bytes = 0;
  for (const StateSlot &slot : signature.states)
    bytes += slot.tensor.name.ends_with("/history") ? slot.tensor.mostBytes() : 0;
  if (bytes > kCheapBytes)
    llvm::errs() << "warning: with --carry-all, every call goes over " << bytes
                 << " bytes of history; with --stream it would not\n";
}

static void requireRam(const CompiledObject &object) {
  std::int64_t bytes = object.signature.mostContextBytes();
  if (std::cmp_less_equal(bytes, maxRamFlag.getValue()))
    return;
  std::vector<PeakTensor> largest = object.peak;
  for (const StateSlot &slot : object.signature.states)
    largest.push_back({text("the state \"", slot.tensor.name, "\""), slot.tensor.mostBytes()});
  std::ranges::stable_sort(largest, std::greater(), &PeakTensor::bytes);
  constexpr size_t kMostListed = 8;
  std::string list;
  for (const auto &[origin, own] : llvm::ArrayRef(largest).take_front(kMostListed))
    list += text("\n  ", own, " bytes for ", origin);
  refuse(
      "the context takes ", bytes, " bytes, but --max-ram is ", maxRamFlag.getValue(),
      "; use smaller shapes or bounds, or make these smaller, which are alive at its peak:", list);
}

static void compileModel(const ModelFile &model, CompileOptions options) {
  fs::path out = outFlag.getValue();
  bool emitsText = emitFlag.getNumOccurrences() > 0;
  if (!emitsText && !llvm::is_contained({".o", ".obj", ".so", ".wasm"}, out.extension().string()))
    refuse("say what to write: -o OUT.o, -o OUT.so, -o OUT.wasm, or --emit STAGE");
  bool isWebAssembly = !emitsText && out.extension() == ".wasm";
  if (isWebAssembly && !options.target.starts_with("wasm"))
    refuse(out.string(), ": a WebAssembly module needs --target wasm32");
  if (nameFlag.getNumOccurrences() > 0)
    options.name = nameFlag;
  else if (!out.empty() && out != "-")
    options.name = toIdentifier(out.stem().string());
  if (options.name.empty() || llvm::isDigit(options.name.front()) ||
      !llvm::all_of(options.name, [](char c) { return llvm::isAlnum(c) || c == '_'; }))
    refuse("--name takes a C identifier, such as ", toIdentifier(options.name), ", not \"",
           options.name, "\"");
  options.trainingInterface = options.optimizer.has_value();
  if (streamFlag && options.optimizer)
    refuse("a trainer's state lies dense; give --carry-all in place of --stream");
  options.streamInterface = options.hidesState && !options.optimizer;

  if (emitsText) {
    writeFiles({{out.empty() ? "-" : out, emit(model, options, emitFlag)}});
    return;
  }
  CompiledObject object = compile(model, options);
  if (carryAllFlag && !options.optimizer)
    warnOfLongHistories(object.signature);
  if (maxRamFlag.getNumOccurrences() > 0)
    atPlace(model.label(), [&] { requireRam(object); });
  std::optional<Footprint> footprint = footprintOf(object.bytes);
  if (footprint && footprint->emulatesDoubles)
    llvm::errs()
        << "warning: " << model.label()
        << ": some of the arithmetic is in float64, which this CPU does slowly in software\n";
  if (out.extension() == ".so")
    object.bytes = linkSharedLibrary(std::move(object.bytes), options.target, out.filename());
  auto beside = [&](const char *extension) { return fs::path(out).replace_extension(extension); };
  std::string header;
  JavaScriptInterface script;
  atPlace(model.label(), [&] {
    header = headerText(object.signature, quantizationsOf(model), footprint);
    if (isWebAssembly)
      script = javaScriptInterface(object.signature, quantizationsOf(model), out.filename());
  });
  if (isWebAssembly) {
    object.bytes =
        linkWebAssembly(std::move(object.bytes), Target::named(options.target, options.cpu));
    object.bytes += script.section;
  }
  std::string rule = depfileFlag.empty() ? "" : dependencyRule(model);
  std::vector<OutputFile> files{{out, object.bytes}, {beside(".h"), header}};
  // For an import of OUT.mjs, TypeScript looks only at OUT.d.mts.
  if (isWebAssembly)
    files.insert(files.end(), {{beside(".mjs"), script.code},
                               {beside(".d.ts"), script.types},
                               {beside(".d.mts"), script.types}});
  if (!rule.empty())
    files.push_back({depfileFlag, rule});
  writeFiles(files);
}

static void profileModel(const ModelFile &model, const CompileOptions &options) {
  checkNotOverwritten(inputsFlag, traceFlag);
  Profile result = profile(model, options, inputsFlag.empty() ? NamedArrays() : readNpz(inputsFlag),
                           secondsFlag);
  if (!traceFlag.empty())
    writeFiles({{traceFlag, profileTrace(result)}});
  writeFiles({{"-", profileTable(result)}});
}

static void runModel(const ModelFile &file, const CompileOptions &options) {
  std::string out = outFlag;
  std::string in = inputsFlag;
  if (out.empty())
    refuse("say where the outputs go, with -o OUT.npz");
  checkNotOverwritten(in, out);
  NamedArrays given = in.empty() ? NamedArrays() : readNpz(in);

  Model model(file, options);
  std::vector<Array> inputs;
  for (const Port &input : model.inputs()) {
    if (!given.contains(input.name))
      refuse(file.label(), ": input \"", input.name, "\" is missing",
             in.empty() ? "" : " from " + in,
             "; pass --inputs an .npz file with these keys: ", quotedNames(model.inputs()));
    inputs.push_back(given[input.name]);
  }
  std::vector<std::pair<std::string, Array>> results;
  for (auto [output, array] : llvm::zip(model.outputs(), model.run(inputs)))
    results.emplace_back(output.name, array);
  writeFiles({{out, serializeNpz(results)}});
}

static void convertModel(const ModelFile &model, const CompileOptions &options) {
  bool wantsWeights = llvm::StringRef(outFlag).ends_with_insensitive(".weights");
  if (!wantsWeights && !llvm::StringRef(outFlag).ends_with_insensitive(".onnx"))
    refuse("say what to write, with -o OUT.onnx or -o OUT.weights");
  checkNotOverwritten(stateFlag, outFlag);
  writeFiles({{outFlag, wantsWeights ? convertToWeights(model, stateFlag)
                                     : convertToOnnx(model, options, stateFlag)}});
}

static void dispatch() {
  if (cl::SubCommand::getTopLevel())
    refuse("name a command: compile, run, inspect, profile or convert; see benday --help");
  if (modelFlag.empty())
    refuse("name the model's file");
  ModelFile model = ModelFile::read(modelFlag, signatureFlag);
  for (const std::string &input : filesOf(model))
    for (const auto *output : {&outFlag, &traceFlag, &depfileFlag})
      checkNotOverwritten(input, *output);
  CompileOptions options = optionsFromFlags(model);
  if (options.optimizer && !options.loss.empty())
    for (const std::string &warning : trainingWarnings(model, options))
      llvm::errs() << "warning: " << warning << "\n";
  if (compileCommand)
    compileModel(model, options);
  else if (profileCommand)
    profileModel(model, options);
  else if (runCommand)
    runModel(model, options);
  else if (convertCommand)
    convertModel(model, options);
  else
    writeFiles({{"-", dotFlag ? draw(model, options) : inspect(model, options)}});
}

int main(int argc, char **argv) {
  cl::HideUnrelatedOptions(llvm::ArrayRef<const cl::OptionCategory *>()); // Those of libLLVM.
  cl::SetVersionPrinter([](llvm::raw_ostream &out) { out << "benday " BENDAY_VERSION "\n"; });
  cl::ParseCommandLineOptions(argc, argv, "compiles a neural network to machine code\n");
  // Each run of lld resets every flag that it can find.
  for (cl::SubCommand *command : cl::getRegisteredSubcommands())
    if (!command->getName().empty())
      command->reset();
  try {
    dispatch();
    return 0;
  } catch (const Error &error) {
    llvm::errs() << "error: " << error.what() << "\n";
  } catch (const OutOfMemory &error) {
    llvm::errs() << "error: " << error.what() << "\n";
  } catch (const std::bad_alloc &) {
    llvm::errs() << "error: out of memory; use smaller shapes\n";
  } catch (const std::exception &error) {
    llvm::errs() << "internal error: " << error.what() << "\n";
  }
  return 1;
}
