// What PopART's sessions need beyond a stream.
#include "Bindings.h"
#include "benday/Formats/SessionModel.h"
#include "benday/Reports/Listing.h"
#include "benday/Support/Files.h"

#include <pybind11/stl/filesystem.h>

namespace benday {

void bindSession(py::module_ &module) {
  module.def("initializers", initializersOf);
  module.def("save_with_float_data",
             [](const ModelFile &file, const std::map<std::string, Array> &initializers,
                const std::filesystem::path &path) {
               writeFiles({{path, serializeWithFloatData(file, initializers)}});
             });
  module.def("with_strided_groups",
             [](const ModelFile &file) { return py::bytes(serializeWithStridedGroups(file)); });
  module.def("is_supported", [](const std::string &domain, const std::string &type, int opset) {
    return unsupportedOperators(modelOfOperator(domain, type, opset)).empty();
  });
  module.def("unsupported_operators", unsupportedOperators);
  module.def("list_operations", listOperations);
  module.def("imported_operators", importedOperators);
  module.def("dialect_operations", dialectOperations);
}

} // namespace benday
