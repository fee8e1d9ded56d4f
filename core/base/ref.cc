#include "core/base/ref.h"

namespace polydev::core {

void RefCounted::OnLastRelease() noexcept { delete this; }

}  // namespace polydev::core
