// The `polydev` command line. CLI11 is heavy to compile, so only this file includes it.
#include <CLI/CLI.hpp>
#include <filesystem>
#include <functional>
#include <iostream>

#include "tools/cli/commands.h"

namespace polydev::cli {
namespace {

// The command describes the tree that it is installed in, wherever that is.
void LoadLibrary() {
  const auto beside = std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path() /
                      "lib" / POLYDEV_LIBRARY_NAME;
  Api(std::filesystem::exists(beside) ? beside.c_str() : nullptr);
}

int Run(int argc, char** argv) {
  CLI::App app("Lists and checks the devices that Polydev can reach.", "polydev");
  app.require_subcommand(0, 1);
  app.set_version_flag("--version", [] {
    LoadLibrary();
    return std::string("polydev ") + Api().version();
  });

  bool json = false;
  app.add_flag("--json", json, "Print one JSON object");
  std::function<int()> chosen;
  const auto add = [&](const char* name, const char* description, const std::function<int()>& run) {
    CLI::App* command = app.add_subcommand(name, description);
    command->add_flag("--json", json, "Print one JSON object");
    return command->callback([&chosen, run] { chosen = run; });
  };

  add("list", "Show the devices and the backends", [&] { return List(json); });
  add("doctor", "Explain why a device is missing", [&] { return Doctor(json); });
  std::string place;
  add("place", "Print the device that a place resolves to", [&] { return PrintPlace(place, json); })
      ->add_option("TEXT", place, "A place, such as cpu, gpu or sim:1")
      ->required();

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kSuccess : kMalformed;
  }
  if (!chosen) {
    std::cerr << app.help();
    return kMalformed;
  }
  LoadLibrary();
  const int status = chosen();
  if (!std::cout.flush()) throw Error(POLYDEV_FAILED, "cannot write to standard output");
  return status;
}

}  // namespace
}  // namespace polydev::cli

int main(int argc, char** argv) {
  try {
    return polydev::cli::Run(argc, argv);
  } catch (const polydev::Error& error) {
    return polydev::cli::Report(error);
  } catch (const std::exception& error) {
    std::cerr << "polydev: " << error.what() << '\n';
    return polydev::cli::kFailure;
  }
}
