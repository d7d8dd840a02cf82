// Telling a sound file of a format that benday does not read from a damaged one. Each function
// refuses what it knows, with the way to a file that works, and otherwise returns.
#pragma once

#include <string>
#include <string_view>

namespace benday::formats {

/// For `bytes` that have proved not to be what was expected. The extension of `label` is a hint.
void refuseForeignFormat(std::string_view bytes, const std::string &label);

/// The models that are folders, given as the folder or as the file that marks it.
void refuseForeignFolder(const std::string &path);

/// What a clone without Git LFS has in place of a large file.
void refuseLfsPointer(std::string_view bytes, const std::string &label);

} // namespace benday::formats
