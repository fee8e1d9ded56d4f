// Calls from other threads, and from several at once.
#include <algorithm>
#include <latch>
#include <thread>

#include "tools/conform/cases.h"
#include "tools/conform/streams.h"

namespace polydev::conform {
namespace {

constexpr uint32_t kThreads = 4;

void OnNewThread(const std::function<void()>& work) { std::thread(work).join(); }

void AllAtOnce(const std::function<void(uint32_t)>& work) {
  std::latch ready(kThreads);
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (uint32_t i = 0; i < kThreads; ++i) {
    threads.emplace_back([&, i] {
      ready.arrive_and_wait();
      work(i);
    });
  }
}

void AnyThread(Subject& subject) {
  const Bytes bytes = subject.RandomBytes(10 * kKiB);
  const Unit* unit = nullptr;
  polydev_address address = 0;
  std::vector<StreamHandle> streams;
  subject.plugin();
  OnNewThread([&] { unit = &subject.unit(); });
  OnNewThread([&] { address = unit->Allocate(bytes.size()); });
  OnNewThread([&] { streams = EachKindOfStream(*unit); });
  for (StreamHandle stream : streams) {
    OnNewThread([&] { unit->Upload(address, Opposite(bytes)); });
    OnNewThread([&] { unit->Upload(address, bytes, stream); });
    OnNewThread([&] { Finish(*unit, stream); });
    OnNewThread([&] {
      ExpectBytes(unit->Read(address, bytes.size()), bytes,
                  "with each hook called on a new thread");
    });
    if (stream != nullptr)
      OnNewThread([&] { MUST(unit->stream, stream_destroy, unit->handle, stream); });
  }
  OnNewThread([&] { unit->Free(address, bytes.size()); });
  OnNewThread([&] { MUST(unit->plugin, device_close, unit->handle); });
}

void Concurrent(Subject& subject) {
  std::vector<const Unit*> units;
  std::vector<Bytes> contents;
  for (uint32_t i = 0; i < kThreads; ++i) {
    // Two threads share a device, and if there is a second the others share that.
    units.push_back(&subject.unit(i / 2 % std::max<size_t>(subject.target().ordinals.size(), 1)));
    contents.push_back(subject.RandomBytes(units.back()->Modest(256 * kKiB) - i));
  }
  AllAtOnce([&](uint32_t i) {
    for (uint64_t round = 0; round < 400; ++round) {
      const auto bytes =
          std::span(contents[i]).subspan(round, round % 4 == 0 ? contents[i].size() - round : 100);
      const polydev_address address = units[i]->Place(bytes);
      ExpectBytes(units[i]->Read(address, bytes.size()), bytes,
                  "while three other threads allocate and copy");
      units[i]->Free(address, bytes.size());
    }
  });
}

void ConcurrentTables(Subject& subject) {
  const Unit& unit = subject.unit();
  if (unit.stream.size + unit.fill.size + unit.pinned.size == 0)
    Skip("the table stream, fill or pinned");
  AllAtOnce([&](uint32_t i) {
    const polydev_address address = unit.Allocate(4 * kKiB);
    for (uint32_t round = 0; round < 100; ++round) {
      const Bytes expected(4 * kKiB, static_cast<uint8_t>(round * kThreads + i));
      const std::span<uint8_t> host = unit.HostMemory(expected.size());
      StreamHandle stream = unit.stream.size != 0 && round % 2 == 0 ? NewStream(unit) : nullptr;
      if (unit.fill.size != 0) {
        MUST(unit.fill, fill, unit.handle, stream, address, expected.size(), expected.data(),
             unit.NarrowestPattern(), 0);
      } else {
        unit.Upload(address, expected, stream);
      }
      unit.Download(host, address, stream);
      Finish(unit, stream);
      ExpectBytes(host, expected, "while three other threads make streams, pin memory and fill");
      if (stream != nullptr) MUST(unit.stream, stream_destroy, unit.handle, stream);
      if (unit.pinned.size != 0)
        MUST(unit.pinned, deallocate, unit.handle, host.data(), host.size());
    }
  });
}

void SharedStream(Subject& subject) {
  constexpr uint64_t kRounds = 500;
  constexpr uint64_t kCell = 16;
  const Unit& unit = subject.unit();
  StreamHandle stream = NewStream(unit);
  const std::span<uint8_t> sent = unit.HostMemory(kThreads * kRounds * kCell);
  const std::span<uint8_t> back = unit.HostMemory(sent.size());
  std::ranges::copy(subject.RandomBytes(sent.size()), sent.begin());
  const polydev_address cells = unit.Allocate(kThreads * kCell);
  AllAtOnce([&](uint32_t i) {
    for (uint64_t round = 0; round < kRounds; ++round) {
      const uint64_t offset = (i * kRounds + round) * kCell;
      unit.Upload(cells + i * kCell, sent.subspan(offset, kCell), stream);
      unit.Download(back.subspan(offset, kCell), cells + i * kCell, stream);
      if (round % 50 == 49) Finish(unit, stream);
    }
  });
  ExpectBytes(back, sent, "after four threads queued copies on one stream");
}

constexpr Case kCases[] = {
    {"thread.any", "copy", "A hook may run on any thread: nothing is kept for a thread.",
     AnyThread},
    {"thread.concurrent", "copy", "Several hooks may run at once.", Concurrent},
    {"thread.tables", "fill", "The optional tables' hooks may run at once too.", ConcurrentTables},
    {"thread.shared_stream", "copy", "Several threads may queue work on one stream at once.",
     SharedStream},
};

}  // namespace

std::span<const Case> ThreadCases() { return kCases; }

}  // namespace polydev::conform
