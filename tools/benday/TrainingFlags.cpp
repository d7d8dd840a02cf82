#include "TrainingFlags.h"

#include "Commands.h"
#include "benday/Support/Error.h"

namespace benday {

namespace cl = llvm::cl;

namespace {
enum class Method : std::uint8_t { Sgd, Adam, AdamW };
} // namespace

static cl::SubCommandGroup trainingCommands = {&compileCommand, &profileCommand};

static cl::opt<std::string>
    lossFlag("loss", cl::value_desc("NAME"), cl::sub(trainingCommands),
             cl::desc("A scalar tensor, or mse, cross-entropy or binary-cross-entropy"));
static cl::opt<Method> optimizerFlag("optimizer", cl::sub(trainingCommands),
                                     cl::desc("Make each call a training step"),
                                     cl::values(clEnumValN(Method::Sgd, "sgd", "Gradient descent"),
                                                clEnumValN(Method::Adam, "adam", "Adam"),
                                                clEnumValN(Method::AdamW, "adamw",
                                                           "Adam with decoupled weight decay")));
static cl::opt<double> learningRateFlag("learning-rate", cl::value_desc("R"),
                                        cl::sub(trainingCommands),
                                        cl::desc("The optimizer's learning rate"));
static cl::opt<double> momentumFlag("momentum", cl::value_desc("M"), cl::sub(trainingCommands),
                                    cl::desc("The momentum of sgd (default: 0)"));
static cl::opt<double> weightDecayFlag("weight-decay", cl::value_desc("D"),
                                       cl::sub(trainingCommands),
                                       cl::desc("The optimizer's weight decay (default: 0)"));
static cl::opt<double>
    clipNormFlag("clip-norm", cl::value_desc("N"), cl::sub(trainingCommands),
                 cl::desc("Scale the gradients to a joint norm of at most this"));
static cl::list<std::string> freezeFlag("freeze", cl::value_desc("GLOB"), cl::sub(trainingCommands),
                                        cl::desc("Do not train the weights that match"));
static cl::list<std::string>
    trainFlag("train", cl::value_desc("GLOB"), cl::sub(trainingCommands),
              cl::desc("Train the tensors that match, though they are no layer's weights"));
static cl::opt<bool>
    skipNonFiniteFlag("skip-non-finite", cl::sub(trainingCommands),
                      cl::desc("Change nothing in a step whose loss or gradient is not finite"));

static bool isGiven(const cl::Option &flag) { return flag.getNumOccurrences() > 0; }

static Optimizer optimizerFromFlags() {
  // Weight decay means what it does for PyTorch's optimizer of the same name.
  Optimizer optimizer(optimizerFlag == Method::Sgd ? Optimizer::Rule::SGD : Optimizer::Rule::Adam,
                      /*decayInGradient=*/optimizerFlag != Method::AdamW);
  optimizer.set("learningRate", {learningRateFlag, /*isConstant=*/false});
  optimizer.set("weightDecay", {weightDecayFlag});
  if (optimizerFlag == Method::Sgd)
    optimizer.set("momentum", {momentumFlag});
  else if (isGiven(momentumFlag))
    refuse("--momentum is for --optimizer sgd; Adam has its own, so leave the flag out");
  if (isGiven(clipNormFlag))
    optimizer.limitNorm({.maxNorm = clipNormFlag});
  return optimizer;
}

void readTrainingFlags(CompileOptions &options) {
  options.loss = lossFlag;
  if (isGiven(optimizerFlag) != isGiven(learningRateFlag))
    refuse("--optimizer and --learning-rate go together; give both");
  if (!isGiven(optimizerFlag)) {
    for (const cl::Option &flag : std::initializer_list<std::reference_wrapper<cl::Option>>{
             momentumFlag, weightDecayFlag, clipNormFlag, freezeFlag, trainFlag, skipNonFiniteFlag})
      if (isGiven(flag))
        refuse("--", flag.ArgStr.str(),
               " is for a training step; give --loss, --optimizer and --learning-rate too");
    return;
  }
  options.optimizer = optimizerFromFlags();
  options.freeze = {freezeFlag.begin(), freezeFlag.end()};
  options.train.emplace(trainFlag.begin(), trainFlag.end());
  options.skipNonFinite = skipNonFiniteFlag;
}

} // namespace benday
