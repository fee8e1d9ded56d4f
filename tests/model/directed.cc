#include "tests/model/directed.h"

namespace polydev::test::model {

Buffer Word(Device device, int32_t value) {
  const Stream stream = Stream::Create(device);
  Buffer word = stream.Allocate(kWord);
  stream.Fill(word, kWord, value);
  stream.Synchronize();
  return word;
}

int32_t ValueOf(const Buffer& word) {
  int32_t value = 0;
  const Stream stream = Stream::Create(word.device());
  stream.Copy(&value, word, kWord);
  stream.Synchronize();
  return value;
}

Collective SumOf(const Buffer& word) { return {POLYDEV_ALL_REDUCE, word, word, 1, POLYDEV_INT32}; }

void QueueFailure(const Stream& stream) {
  stream.CallHost([]() -> polydev_status { return POLYDEV_FAILED; });
}

polydev_status Await(const Stream& stream, Timeout timeout) {
  return Api().stream_synchronize(stream.get(), timeout.count());
}

polydev_status Await(const Event& event, Timeout timeout) {
  return Api().event_synchronize(event.get(), timeout.count());
}

}  // namespace polydev::test::model
