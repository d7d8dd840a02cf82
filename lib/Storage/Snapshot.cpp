#include "benday/Storage/Snapshot.h"

#include "Archive.h"
#include "benday/Support/Error.h"

namespace benday {

using namespace storage;

constexpr std::string_view kSnapshotHeading = "benday model, format 1\n";

std::string snapshotOf(const ModelFile &file, const CompileOptions &options) {
  return std::string(kSnapshotHeading) + archive(Recipe{file.label(), file.contents(), options});
}

std::pair<ModelFile, CompileOptions> readSnapshot(std::string_view snapshot) {
  Recipe recipe;
  atPlace("cannot restore the model", [&] {
    if (!snapshot.starts_with(kSnapshotHeading))
      refuse("it is not of format 1, which this benday reads; upgrade benday");
    recipe = unarchiveRecipe(snapshot.substr(kSnapshotHeading.size()));
  });
  return {ModelFile::restore(recipe.contents, recipe.label), recipe.options};
}

} // namespace benday
