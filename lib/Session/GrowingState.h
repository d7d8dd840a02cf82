// A carried tensor that grows lies with that axis first, and has its length in a second state. A
// user sees one array, in the model's order of axes.
#pragma once

#include "benday/Storage/Npz.h"
#include "benday/Support/Signature.h"

namespace benday::session {

/// `arrays` as they lie in a context. Of a growing state, that is the part in use and its length.
NamedArrays asStored(NamedArrays arrays, const Signature &signature);
/// The way back, for one state.
void presentToUser(NamedArrays &arrays, const StateSlot &slot);

} // namespace benday::session
