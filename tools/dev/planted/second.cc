// Faults that `./dev lint` must find in each file of a joined unit, by the check that is named.
namespace {

int Divisor() { return 0; }

struct [[clang::capability("mutex")]] Mutex {};

struct Counter {
  Mutex mutex;
  int value __attribute__((guarded_by(mutex)));
};

namespace inner {}
namespace unused = inner;  // misc-unused-alias-decls

}  // namespace

int Remainder(int value) {
  return value % Divisor();  // clang-analyzer-core.DivideZero
}

int Read(const Counter& counter) {
  return counter.value;  // clang-diagnostic-thread-safety
}
