// Faults that `./dev lint` must find in each file of a joined unit, by the check that is named.
namespace {

int Divisor() { return 0; }

}  // namespace

int Divide(int value) {
  return value / Divisor();  // clang-analyzer-core.DivideZero
}

int Shout(int LOUD) { return LOUD; }  // readability-identifier-naming
