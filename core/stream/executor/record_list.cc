#include "core/stream/executor/record_list.h"

#include <utility>

namespace polydev::core {

RecordList::RecordList() : write_chunk_(new Chunk), read_chunk_(write_chunk_) {}

RecordList::~RecordList() {
  FreeChain(read_chunk_);
  FreeChain(spare_.load());
}

void RecordList::FreeChain(Chunk* chunk) {
  while (chunk != nullptr) delete std::exchange(chunk, chunk->next);
}

void RecordList::StartChunk() {
  // Only one thread pops, so a chunk cannot leave and come back between the load and the swap.
  Chunk* chunk = spare_.load();
  while (chunk != nullptr && !spare_.compare_exchange_weak(chunk, chunk->next)) {
  }
  if (chunk == nullptr) chunk = new Chunk;
  chunk->next = nullptr;
  std::memset(&write_chunk_->bytes[write_at_], 0, sizeof(Header));
  write_chunk_->next = chunk;
  write_chunk_ = chunk;
  write_at_ = 0;
}

void RecordList::LeaveChunk() {
  Chunk* used = std::exchange(read_chunk_, read_chunk_->next);
  read_at_ = 0;
  used->next = spare_.load();
  while (!spare_.compare_exchange_weak(used->next, used)) {
  }
}

void RecordList::Trim() {
  constexpr int kKept = 4;
  Chunk* last = spare_.load();
  for (int kept = 1; last != nullptr && kept < kKept; ++kept) last = last->next;
  if (last != nullptr) FreeChain(std::exchange(last->next, nullptr));
}

}  // namespace polydev::core
