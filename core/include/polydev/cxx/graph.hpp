// Graphs.
#ifndef POLYDEV_CXX_GRAPH_HPP_
#define POLYDEV_CXX_GRAPH_HPP_

#include <polydev/cxx/stream.hpp>
#include <string>

namespace polydev {
inline namespace POLYDEV_CXX_RELEASE {

class Graph : public detail::Handle<Graph, polydev_graph, &polydev_api::graph_retain,
                                    &polydev_api::graph_release> {
 public:
  static Graph Create(uint32_t mode = POLYDEV_CAPTURE_THREAD_LOCAL, uint64_t pool_id = 0) {
    auto desc = Sized<polydev_graph_desc>();
    desc.mode = mode;
    desc.pool_id = pool_id;
    return Make(Api().graph_create, &desc);
  }

  // Captures what `work()` queues. If that throws, the capture is given up.
  template <class Work>
  static Graph Capture(const Stream& stream, const Work& work,
                       uint32_t mode = POLYDEV_CAPTURE_THREAD_LOCAL, uint64_t pool_id = 0) {
    Graph graph = Create(mode, pool_id);
    graph.Begin(stream);
    work();
    graph.End();
    return graph;
  }

  void Begin(const Stream& stream = {}) const { Check(Api().graph_begin(get(), stream.get())); }
  void End() const { Check(Api().graph_end(get())); }
  void Replay(const Stream& stream = {}) const {
    Check(Api().graph_replay(get(), stream.get(), 0));
  }
  void Reset() const { Check(Api().graph_reset(get())); }

  std::string Dot() const {
    return detail::Gather<std::string, char>(Api().graph_dot, get()).at(0);
  }
};

}  // namespace POLYDEV_CXX_RELEASE
}  // namespace polydev

#endif  // POLYDEV_CXX_GRAPH_HPP_
