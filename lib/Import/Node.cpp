#include "Node.h"

#include "Evaluation.h"
#include "GraphImporter.h"
#include "OperatorTable.h"

#include "benday/Dialect/Folding.h"

#include "onnx/onnx_pb.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/SaveAndRestore.h"
#include "llvm/Support/xxhash.h"

namespace benday::importing {

using onnx::AttributeProto;

void refuseChoice(llvm::StringRef attribute, llvm::StringRef value) {
  refuse("the attribute \"", attribute.str(), "\" cannot be \"", value.str(),
         "\"; use a value that ONNX defines for it");
}

Author Node::author() const {
  const std::string &tool = importer.model.proto().producer_name();
  if (tool.empty() || tool == "backend-test")
    return Author::Onnx;
  return tool == "pytorch" ? Author::PyTorch : Author::OtherTool;
}

Builder &Node::builder() const { return importer.builder; }
bool Node::isTraining() const { return importer.options.training; }
bool Node::hasLoss() const { return importer.options.hasLoss; }
bool Node::keepsWeights() const { return importer.options.keepWeights; }
bool Node::streams() const { return importer.options.carryAll; }

std::string Node::layerMark() const { return llvm::join(proto.output(), " "); }

bool Node::isCarried() const {
  // Time cannot be followed into a loop or a branch, so it may well run along a layer in there.
  return streams() && (importer.options.carriedLayers.contains(layerMark()) ||
                       !mlir::isa<mlir::func::FuncOp>(builder().getBlock()->getParentOp()));
}
LastingState &Node::lastingState() const { return importer.state; }
int64_t Node::inputCount() const {
  return standIns.empty() ? proto.input_size() : std::ssize(standIns);
}
int64_t Node::outputCount() const { return proto.output_size(); }

bool Node::hasInput(int64_t index) const {
  if (!standIns.empty())
    return index < inputCount() && standIns[index];
  return index < inputCount() && !proto.input(static_cast<int>(index)).empty();
}

bool Node::hasOutput(int64_t index) const {
  return index < outputCount() && !proto.output(static_cast<int>(index)).empty();
}

const std::string &Node::inputName(int64_t index) const {
  if (!hasInput(index) || index >= proto.input_size())
    refuse("input ", index, " is missing, and the operator needs it");
  return proto.input(static_cast<int>(index));
}

Tensor Node::tensorNamed(const std::string &name) const { return importer.lookup(name); }

Tensor Node::givenInput(int64_t index) const {
  if (!standIns.empty() && hasInput(index))
    return standIns[index];
  Tensor x = importer.lookup(inputName(index));
  if (x.isFloat())
    givenTypes[index] = x.dtype();
  return x;
}

Tensor Node::input(int64_t index) const {
  Tensor x = givenInput(index);
  if (!widensInputs || !standIns.empty())
    return x;
  Tensor &wide = wideInputs[index];
  if (!wide) {
    // There it comes before every use, and outside the loops that only read it.
    mlir::OpBuilder::InsertionGuard guard(builder());
    builder().setInsertionPointAfterValue(x.value());
    wide = atLeastFloat32(x);
  }
  return wide;
}

Tensor Node::narrowed(Tensor x) const {
  if (!widensInputs || givenTypes.empty())
    return x;
  DType dtype = givenTypes.begin()->second;
  return widened(dtype) == x.dtype() ? castLazily(x, dtype) : x;
}

void Node::narrowResults(Items &results) const {
  for (int64_t index : llvm::seq(std::ssize(results)))
    if (auto *y = std::get_if<Tensor>(&results[index]); y && *y && hasOutput(index))
      *y = resultTypes.contains(index) ? castLazily(*y, resultTypes.at(index)) : narrowed(*y);
}

Tensor Node::optionalInput(int64_t index) const {
  return hasInput(index) ? input(index) : Tensor();
}

Tensors Node::inputs(int64_t first) const {
  return llvm::map_to_vector(axisRange(first, inputCount()),
                             [&](int64_t index) { return input(index); });
}

Item Node::item(int64_t index) const { return importer.lookupItem(inputName(index)); }

Items Node::items(int64_t first) const {
  return llvm::map_to_vector<2>(axisRange(first, inputCount()),
                                [&](int64_t index) { return item(index); });
}

Tensors Node::sequence(int64_t index) const {
  Item given = item(index);
  if (!std::holds_alternative<Sequence>(given))
    refuse("\"", inputName(index), "\" is not a sequence, and the operator needs one");
  return std::get<Sequence>(given).listAll();
}

bool Node::mayBecomeSymbol(Tensor tensor) const {
  return importer.mayBecomeSymbol(tensor.value(), /*isData=*/false);
}

Symbol Node::makeSymbol(const Size &most) const {
  return importer.makeSymbol(outputCount() > 0 ? proto.output(0) : "", most);
}

Size Node::sizeFromData(Tensor count, const Size &most, ArrayRef<Tensor> kept) const {
  if (std::optional<Sizes> known = traceSizes(count.value()))
    return known->front();
  if (importer.mayBecomeSymbol(count.value(), /*isData=*/true))
    return defineSize(count, makeSymbol(most));
  return valueFromData(count, kept);
}

Sizes Node::counts(int64_t index, const Size &most, bool mayMeanMore) const {
  Tensor given = input(index);
  Size length = product(given.shape());
  if (given.isFloat() || !length.isFixed() || length.fixed() > kMaxFoldedElements ||
      traceSizes(given.value()) || !mayBecomeSymbol(given))
    return constantSizes(index);
  Tensor list = reshape(mayMeanMore ? max(given, 0) : given, length);
  Sizes sizes;
  for (const std::optional<Size> &known : traceEachSize(given.value()))
    sizes.push_back(known ? *known
                          : defineSize(pick(list, 0, std::ssize(sizes)), makeSymbol(most)));
  return sizes;
}

int64_t Node::valueFromData(Tensor scalar, ArrayRef<Tensor> kept) const {
  Value number = cast(reshape(scalar, {}), DType::Int64).value();
  if (std::optional<Sizes> known = traceSizes(number); known && known->isFixed())
    return known->front().fixed();
  Array value = importer.valueOf(number, "a value that it computes", kept, /*isData=*/true);
  return llvm::support::endian::read64le(value.bytes.data());
}

bool Node::usesState(Tensor tensor) const { return Ancestry(tensor.value()).usesState(); }

bool Node::isConstant(Tensor tensor) const { return Ancestry(tensor.value()).isConstant(); }

Tensor Node::splatIfUniform(Tensor tensor) const {
  auto weight = tensor.value().getDefiningOp<WeightOp>();
  if (!weight || keepsWeights() || product(tensor.shape()) == 0)
    return tensor;
  const Array &all = importer.weights().at(weight.getName().str());
  auto rest = all.bytes.subspan(infoOf(all.dtype).bytes);
  if (!std::equal(rest.begin(), rest.end(), all.bytes.begin()))
    return tensor;
  return broadcast(makeConstant(Array::copyOf(all.dtype, {}, all.bytes.data())), tensor.shape());
}

Tensor Node::makeConstant(const Array &array) const {
  return importer.makeConstant(array, proto.output_size() > 0 ? proto.output(0) : "constant");
}

Tensor Node::makeVector(IntsRef values) const {
  return makeConstant(Array::copyOf(DType::Int64, {std::ssize(values)}, values.data()));
}

Tensor Node::makeVector(ArrayRef<double> values, DType dtype) const {
  return cast(makeConstant(Array::copyOf(DType::Float64, {std::ssize(values)}, values.data())),
              dtype);
}

Array Node::constantInput(int64_t index) const {
  Outcome array = attempt([&] {
    return importer.valueOf(givenInput(index).value(),
                            text("its input \"", inputName(index), "\""));
  });
  if (array.needs(Need::Values)) {
    Need &need = array.refusal().need;
    need.asker = text(proto.domain().empty() ? "ai.onnx" : proto.domain(), ".", proto.op_type(),
                      ":", version);
    need.operand = static_cast<int>(index);
  }
  return array.value();
}

Sizes Node::constantSizes(int64_t index) const {
  if (std::optional<Sizes> sizes = traceSizes(input(index).value()))
    return *sizes;
  if (input(index).isFloat())
    refuse("input ", index, " is ", infoOf(givenInput(index).dtype()).name,
           "; add a Cast to int64");
  mlir::DenseElementsAttr values = attributeOf(constantInput(index), builder().getContext());
  bool isSigned = infoOf(input(index).dtype()).kind == 'i';
  return llvm::map_to_vector(values.getValues<llvm::APInt>(), [&](const llvm::APInt &value) {
    return isSigned ? std::max(value.getSExtValue(), -INT64_MAX)
                    : static_cast<int64_t>(value.getLimitedValue(INT64_MAX));
  });
}

Ints Node::constantInts(int64_t index) const {
  return llvm::to_vector(constantSizes(index).fixed(text("input ", index)));
}

SmallVector<double> Node::constantFloats(int64_t index) const {
  if (!input(index).isFloat())
    return llvm::to_vector_of<double>(constantInts(index));
  mlir::DenseElementsAttr values = attributeOf(constantInput(index), builder().getContext());
  return llvm::map_to_vector(values.getValues<llvm::APFloat>(),
                             [](const llvm::APFloat &value) { return value.convertToDouble(); });
}

template <typename T>
static T onlyElement(const SmallVector<T> &values, int64_t index) {
  if (values.size() != 1)
    refuse("input ", index, " has ", values.size(), " elements but should have one");
  return values.front();
}

int64_t Node::constantInt(int64_t index) const { return onlyElement(constantInts(index), index); }

double Node::constantFloat(int64_t index) const {
  return onlyElement(constantFloats(index), index);
}

const AttributeProto *Node::find(llvm::StringRef name) const {
  for (const AttributeProto &attribute : proto.attribute())
    if (attribute.name() == name)
      return &attribute;
  return nullptr;
}

bool Node::has(llvm::StringRef attribute) const { return find(attribute) != nullptr; }

const AttributeProto &Node::read(llvm::StringRef name, int type) {
  const AttributeProto *attribute = find(name);
  if (!attribute)
    refuse("the attribute \"", name.str(), "\" is missing, and the operator needs it");
  if (attribute->type() != type)
    refuse("the attribute \"", name.str(), "\" is of type ",
           AttributeProto::AttributeType_Name(attribute->type()), " but should be ",
           AttributeProto::AttributeType_Name(type));
  seen.insert(name);
  return *attribute;
}

template <>
int64_t Node::attr(llvm::StringRef name) {
  return read(name, AttributeProto::INT).i();
}

template <>
double Node::attr(llvm::StringRef name) {
  return read(name, AttributeProto::FLOAT).f();
}

template <>
std::string Node::attr(llvm::StringRef name) {
  return read(name, AttributeProto::STRING).s();
}

template <>
Ints Node::attr(llvm::StringRef name) {
  // The lowest int64 could not be negated.
  return llvm::map_to_vector(read(name, AttributeProto::INTS).ints(),
                             [](int64_t value) { return std::max(value, -INT64_MAX); });
}

template <>
SmallVector<double> Node::attr(llvm::StringRef name) {
  return llvm::to_vector_of<double>(read(name, AttributeProto::FLOATS).floats());
}

template <>
SmallVector<std::string> Node::attr(llvm::StringRef name) {
  return llvm::to_vector_of<std::string>(read(name, AttributeProto::STRINGS).strings());
}

template <>
Tensor Node::attr(llvm::StringRef name) {
  return makeConstant(importer.model.arrayOf(read(name, AttributeProto::TENSOR).t()));
}

int64_t Node::attr(llvm::StringRef name, int fallback) { return attrOr<int64_t>(name, fallback); }
double Node::attr(llvm::StringRef name, double fallback) { return attrOr(name, fallback); }
Ints Node::attr(llvm::StringRef name, const Ints &fallback) { return attrOr(name, fallback); }

std::string Node::attr(llvm::StringRef name, const char *fallback) {
  return attrOr<std::string>(name, fallback);
}

std::optional<Ints> Node::intsFrom(llvm::StringRef attribute, int64_t index) {
  if (hasInput(index))
    return constantInts(index);
  return has(attribute) ? std::optional(attr<Ints>(attribute)) : std::nullopt;
}

Tensors Node::applyStandard(llvm::StringRef type, ArrayRef<Tensor> operands) {
  return applyStandard(
      [&](Node &n) { return tensorsIn((*OperatorTable::instance().find(type, version))(n)); },
      operands);
}

Tensors Node::applyStandard(llvm::function_ref<Tensors(Node &)> entry, ArrayRef<Tensor> operands) {
  llvm::SaveAndRestore asOperands(standIns, operands);
  llvm::SaveAndRestore<int64_t> asNewest(version, INT32_MAX);
  return entry(*this);
}

Items Node::importItems(llvm::StringRef attribute, ArrayRef<Item> arguments) {
  return importer.importSubgraph(read(attribute, AttributeProto::GRAPH).g(), arguments);
}

Tensors Node::importGraph(llvm::StringRef attribute, ArrayRef<Tensor> arguments) {
  Items results = importItems(attribute, itemsOf(arguments));
  if (!areTensors(results))
    refuseFor(Need::Unrolling, "its graph \"", attribute.str(),
              "\" gives a sequence or an empty optional");
  return tensorsIn(results);
}

Tensors Node::scanOverGraph(ArrayRef<Tensor> states, ArrayRef<Tensor> sequences, ScanBody body) {
  Tensors counted(sequences);
  counted.push_back(iota(builder(), sequences.front().size(0)));
  return scan(states, counted, false, [&](ArrayRef<Tensor> sofar, ArrayRef<Tensor> steps) {
    importer.loopSteps.push_back(steps.back());
    auto leave = llvm::make_scope_exit([&] { importer.loopSteps.pop_back(); });
    return body(sofar, steps.drop_back());
  });
}

std::pair<Tensor, Tensor> Node::carry(llvm::StringRef role, Tensor initial) const {
  auto [state, value] = importer.carry(role, narrowed(initial));
  return {state, cast(value, initial.dtype())};
}

Tensors Node::randomSources() {
  // A name, unlike a position, stays the same whichever other nodes are imported.
  std::string name = outputCount() > 0 ? proto.output(0) : "";
  uint64_t stream = llvm::xxh3_64bits(text(name, "#", importer.draws[name]++));
  if (has("seed"))
    stream = find("seed")->type() == AttributeProto::INT
                 ? static_cast<uint64_t>(attr<int64_t>("seed"))
                 : std::bit_cast<uint64_t>(attr<double>("seed"));
  Tensor generator = importer.state.generator(importer.function());
  Tensors sources{pick(generator, 0, 0), pick(generator, 0, 1),
                  full(builder(), DType::UInt64, {}, stream)};
  llvm::append_range(sources, importer.loopSteps);
  return sources;
}

void Node::requireAttributesSeen() const {
  for (const AttributeProto &attribute : proto.attribute())
    if (!seen.contains(attribute.name()) && !attribute.name().starts_with("__"))
      refuse("the attribute \"", attribute.name(),
             "\" is not supported; export the model without it");
}

} // namespace benday::importing
