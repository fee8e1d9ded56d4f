// Joins the launcher's job. The status is 3 if Polydev gives an error.

#include <cstdio>
#include <polydev/polydev.hpp>

int main() try {
  polydev::Group::World(polydev::Device("cpu"));
} catch (const std::exception& error) {
  (void)std::fprintf(stderr, "%s\n", error.what());
  return 3;
}
