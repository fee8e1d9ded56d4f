// An unbounded first-in, first-out list of variable-sized records, stored in chunks that are
// reused. It cannot be a fixed ring: a submitter that waited for room could be the very thread that
// a queued host function is waiting for.
//
// One thread at a time appends and one reads. The owner tells the reader how many records there
// are, and that is their only synchronisation.
#ifndef POLYDEV_CORE_STREAM_EXECUTOR_RECORD_LIST_H_
#define POLYDEV_CORE_STREAM_EXECUTOR_RECORD_LIST_H_

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace polydev::core {

class RecordList {
 public:
  static constexpr size_t kLargestRecord = size_t{32} * 1024;

  struct Record {
    uint32_t tag;
    std::byte* bytes;  // Aligned to 8, and valid until the next Read.
  };

  RecordList();
  RecordList(const RecordList&) = delete;
  RecordList& operator=(const RecordList&) = delete;
  ~RecordList();

  // Allocates only when the backlog outgrows the chunks that the list has.
  std::byte* Append(uint32_t tag, size_t size) {
    const Header header = {static_cast<uint32_t>((sizeof(Header) + size + 7) / 8 * 8), tag};
    // Leave room for the header that sends the reader on to the next chunk.
    if (write_at_ + header.size + sizeof(Header) > kChunkBytes) [[unlikely]]
      StartChunk();
    std::byte* record = &write_chunk_->bytes[write_at_];
    std::memcpy(record, &header, sizeof header);
    write_at_ += header.size;
    return record + sizeof header;
  }

  // There must be an unread record.
  Record Read() {
    if (PeekHeader().size == 0) [[unlikely]]
      LeaveChunk();
    const Header header = PeekHeader();
    std::byte* record = &read_chunk_->bytes[read_at_];
    read_at_ += header.size;
    return {header.tag, record + sizeof header};
  }

  // Frees all but a few of the spare chunks. For the reader, while nobody appends.
  void Trim();

 private:
  static constexpr size_t kChunkBytes = 2 * kLargestRecord;

  struct Header {
    uint32_t size;  // 0 ends the chunk.
    uint32_t tag;
  };
  struct Chunk {
    Chunk* next = nullptr;
    alignas(8) std::array<std::byte, kChunkBytes> bytes;
  };

  Header PeekHeader() const {
    Header header;
    std::memcpy(&header, &read_chunk_->bytes[read_at_], sizeof header);
    return header;
  }
  void StartChunk();
  void LeaveChunk();
  static void FreeChain(Chunk* chunk);

  alignas(64) Chunk* write_chunk_;
  size_t write_at_ = 0;
  alignas(64) Chunk* read_chunk_;
  size_t read_at_ = 0;
  std::atomic<Chunk*> spare_ = nullptr;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_STREAM_EXECUTOR_RECORD_LIST_H_
