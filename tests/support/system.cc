#include "tests/support/system.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <stdexcept>

namespace polydev::test {
namespace {

constexpr unsigned kSecondsForEachChild = 120;

Outcome Capture(const std::function<void()>& child_main) {
  const std::string folder = TempFolder();
  (void)std::fflush(nullptr);
  const pid_t child = fork();
  if (child < 0) throw std::runtime_error("cannot fork");
  if (child == 0) {
    alarm(kSecondsForEachChild);
    const auto redirect = [](const std::string& path, int flags, int to) {
      const int file = open(path.c_str(), flags | O_CLOEXEC, 0600);
      if (file < 0 || dup2(file, to) < 0) _exit(126);
    };
    redirect("/dev/null", O_RDONLY, STDIN_FILENO);
    redirect(folder + "/out", O_WRONLY | O_CREAT, STDOUT_FILENO);
    redirect(folder + "/err", O_WRONLY | O_CREAT, STDERR_FILENO);
    child_main();
    _exit(127);
  }
  int status = 0;
  waitpid(child, &status, 0);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
          ReadFile(folder + "/out"), ReadFile(folder + "/err")};
}

}  // namespace

void SetEnv(const std::string& name, const std::string& value) {
  setenv(name.c_str(), value.c_str(), 1);
}

std::string DataPath(const std::string& path) {
  const char* runfiles = std::getenv("TEST_SRCDIR");
  if (runfiles == nullptr) throw std::runtime_error("run this through ./dev test");
  return std::string(runfiles) + "/polydev/" + path;
}

std::string TempFolder() {
  std::string path = testing::TempDir() + "/XXXXXX";
  if (mkdtemp(path.data()) == nullptr) throw std::runtime_error("cannot make " + path);
  return std::filesystem::canonical(path);
}

std::string ReadFile(const std::string& path) {
  std::ostringstream contents;
  contents << std::ifstream(path, std::ios::binary).rdbuf();
  return contents.str();
}

std::string WriteFile(const std::string& path, const std::string& contents) {
  if (!(std::ofstream(path, std::ios::binary) << contents << std::flush))
    throw std::runtime_error("cannot write " + path);
  return path;
}

Outcome Execute(const std::vector<std::string>& command) {
  std::vector<char*> args;
  args.reserve(command.size() + 1);
  for (const std::string& arg : command) args.push_back(const_cast<char*>(arg.c_str()));
  args.push_back(nullptr);
  return Capture([&] { execvp(args[0], args.data()); });
}

Outcome Fork(const std::function<void()>& body) {
  return Capture([&] {
    try {
      body();
    } catch (const std::exception& error) {
      ADD_FAILURE() << error.what();
    }
    std::exit(testing::Test::HasFailure() ? 1 : 0);
  });
}

void ExpectMentions(const std::string& text, std::initializer_list<std::string> parts) {
  for (const std::string& part : parts) {
    EXPECT_NE(text.find(part), std::string::npos) << "'" << part << "' is missing from: " << text;
  }
}

}  // namespace polydev::test
