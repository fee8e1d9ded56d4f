// A public graph: empty, capturing or captured.
#ifndef POLYDEV_CORE_GRAPH_GRAPH_H_
#define POLYDEV_CORE_GRAPH_GRAPH_H_

#include <string>
#include "core/graph/recording.h"
#include "core/validate/handles.h"

namespace polydev::core {

// The object behind polydev_graph. It is empty, or holds a Recording while it captures, or holds
// the Program that the capture has made. It is thread-safe.
class Graph final : public RefCounted, public Quarantined {
 public:
  Graph(uint32_t mode, uint64_t pool_id);

  void Begin(Stream& stream);
  void End();
  void Reset();

  // Throws unless the graph holds a finished capture.
  Ref<Program> program();

 private:
  ~Graph() override;
  // Throws if the mode reserves ending the capture for another thread. The caller holds the lock.
  void RequireCapturingThread() const;

  const uint32_t mode_;
  const uint64_t pool_id_;
  Lock lock_;
  bool busy_ = false;  // A capture is beginning or ending.
  Ref<Recording> recording_;
  Ref<Program> program_;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_GRAPH_GRAPH_H_
