#pragma once

#include "benday/Formats/PortQuantization.h"
#include "benday/Support/Signature.h"

namespace benday {

/// What goes with a WebAssembly module.
struct JavaScriptInterface {
  /// The ES module that loads it, and that one's declarations for TypeScript.
  std::string code, types;
  /// To append to the module. By it, `code` tells the module from one with another layout.
  std::string section;
};

/// `fileName` is the module's. Refuses a network that an engine could not load, or not give memory.
JavaScriptInterface javaScriptInterface(const Signature &signature,
                                        const PortQuantizations &quantizations,
                                        const std::string &fileName);

} // namespace benday
