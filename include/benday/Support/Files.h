#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace benday {

/// Refuses a file that cannot be read, by its name.
std::string readFile(const std::string &path);

struct OutputFile {
  std::string path;
  std::string_view bytes;
};

/// Writes each file beside its path, and moves them into place once all are whole. So a refusal
/// leaves no partial output, and spares what was there before. Permissions and symbolic links
/// stay as they are. The path "-" is standard output.
void writeFiles(const std::vector<OutputFile> &files);

} // namespace benday
